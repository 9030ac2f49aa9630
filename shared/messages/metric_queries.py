"""What the gateway may ask the metrics service, and the answers. Each is bounded."""

from tidelog.shared.model.base import Instant, Labels, Ref, Uid, Value
from tidelog.shared.model.common.series import SeriesName

SUBJECT = "tidelog.query.metrics"
PATIENCE_SECONDS = 8
MOST_SERIES = 500
MOST_PERIODS = 1440
MOST_STATISTICS = 15


class _Message(Value, tag=True, tag_field="type"):
    pass


class ListSeries(_Message):
    """The live series, in order, that have at least these dimensions."""

    namespace: str | None = None
    name: str | None = None
    dimensions: Labels = {}
    scope: str | None = None
    """A namespace of metrics or, for built-in series, of resources."""
    offset: int = 0
    limit: int = MOST_SERIES


class GetStatistics(_Message):
    """Periods line up with `start`. With no unit, it reads them all."""

    series: SeriesName
    start: int
    end: int
    period: int
    statistics: tuple[str, ...]


class GetSource(_Message):
    uid: Uid


class Listed(Value):
    series: SeriesName
    heard: Instant


class SeriesList(_Message):
    items: list[Listed]
    total: int


class Period(Value):
    start: int
    samples: int
    values: dict[str, float]
    """By statistic. A percentile that cannot be known is left out."""


class Statistics(_Message):
    periods: list[Period]
    """Oldest first, and only those with samples."""
    units: tuple[str | None, ...] = ()
    """Those of the series that it read."""


class SourceState(_Message):
    """How the latest poll of a MetricSource, or scrape of a pod, went."""

    resource: Ref
    time: Instant
    samples: int
    trouble: str


class Declined(_Message):
    reason: str


Question = ListSeries | GetStatistics | GetSource
Answer = SeriesList | Statistics | SourceState | Declined
