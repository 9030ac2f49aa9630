"""The gateway's queries to the metrics service, and their replies. Each has a size limit."""

from tidelog.shared.model.base import Instant, Labels, Ref, Uid, Value
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.common.series import SeriesName

SUBJECT = "tidelog.query.metrics"
TIMEOUT_SECONDS = 8
MAX_SERIES = 500
MAX_PERIODS = 1440
MAX_STATISTICS = 15


class _Message(Value, tag=True, tag_field="type"):
    pass


class ListSeries(_Message):
    """Lists the active series that have at least these dimensions, sorted."""

    namespace: str | None = None
    name: str | None = None
    dimensions: Labels = {}
    scope: str | None = None
    """Filters by metric namespace or, for built-in series, by the resource's namespace."""
    offset: int = 0
    limit: int = MAX_SERIES


class GetStatistics(_Message):
    """Periods are aligned to `start`. If the series has no unit, all its units are read."""

    series: SeriesName
    start: int
    end: int
    period: int
    statistics: tuple[str, ...]


class Summarize(_Message):
    """One value for each series that matches, over the whole range."""

    namespace: str
    statistics: dict[str, str]
    """The statistic of each metric, by its name."""
    selector: Selector
    start: int
    end: int


class GetSource(_Message):
    uid: Uid


class Admit(_Message):
    """Makes room for these series, before their samples are published."""

    series: list[SeriesName]


class Admitted(_Message):
    rejected: dict[int, str]
    """The reason, by position, for each series that has no room."""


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
    """The units of the series that were read."""


class Summary(Value):
    name: str
    dimensions: Labels
    value: float


class Summaries(_Message):
    items: list[Summary]
    """Only series with samples, and at most MAX_SERIES of each metric."""


class SourceState(_Message):
    """The outcome of the latest poll of a MetricSource, or scrape of a pod."""

    resource: Ref
    time: Instant
    samples: int
    trouble: str


class Declined(_Message):
    reason: str


Question = ListSeries | GetStatistics | Summarize | GetSource | Admit
Answer = SeriesList | Statistics | Summaries | SourceState | Admitted | Declined
