"""The key that identifies a series, and the set of series that are live."""

from collections import Counter
from collections.abc import Hashable, Iterable

from tidelog.shared.model.base import Instant, Labels
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.config.resources import SettingsSpec

Series = str
"""A line each for the namespace, the name, every dimension in order, and last the unit.

A sample's text has no control character, so this is unambiguous. One string is also the smallest
and quickest key that Python has.
"""

LIVE_SECONDS = 15 * 60
_BYTES_PER_SERIES = 1024
RESERVED_SERIES = 5000
"""The room beyond the limit for each built-in metric, and for whatever watches a metric."""
_SMALL_METRIC_SHARE = 10


def series_of(namespace: str, name: str, dimensions: Labels, unit: str | None) -> Series:
    pairs = map("\t".join, sorted(dimensions.items()))
    # As in CloudWatch, the unit "None" is no unit.
    return "\n".join((namespace, name, *pairs, unit if unit and unit != "None" else ""))


def without_unit(series: Series) -> Series:
    return series[: series.rindex("\n") + 1]


def metric_of(series: Series) -> str:
    """Its namespace and name."""
    return series[: series.index("\n", series.index("\n") + 1)]


def parse(series: Series) -> SeriesName:
    namespace, name, *pairs, unit = series.split("\n")
    dimensions = dict(pair.partition("\t")[::2] for pair in pairs)
    return SeriesName(namespace, name, dimensions, unit or None)


def plain_name(name: str) -> str:
    """The same for QueueDepth and queue_depth."""
    return "".join(filter(str.isalnum, name.lower()))


class LiveSeries:
    """The series that had a sample recently. Limiting them bounds the service's memory."""

    def __init__(self) -> None:
        self.expires: Instant | None = None
        """The earliest time at which a series may expire."""
        self.by_name: dict[str, list[Series]] = {}
        """By `plain_name`."""
        self.changes = 0
        """Incremented whenever a series is added or expires."""
        self.heard: dict[Series, Instant] = {}
        """When each last had a sample."""
        self.by_raw_json: dict[bytes, Series] = {}
        """The fast path's cache: series by their raw JSON. See ingest/fast_path.py."""
        self.cached_for_settings: SettingsSpec | None = None
        self.published: set[tuple[str, str]] = set()
        """The metrics that came on the public subjects. From old agents, built-in ones do too."""
        self.wanted_names: set[str] = set()
        """The metric names that an autoscaler looks for, in whichever namespace has them."""
        self._bytes = 0
        self._per_metric: Counter[str] = Counter()
        self._claims: dict[Series, Hashable] = {}
        """For each series beyond the limit, whose reserve it uses."""
        self._reserved: Counter[Hashable] = Counter()

    def __len__(self) -> int:
        return len(self.heard)

    def admit(self, series: Series, now: Instant, limit: int) -> bool:
        """Note a sample, unless its series is new and there is no room.

        A metric with few series has room up to twice the limit, so one metric cannot take it all.
        """
        if series not in self.heard:
            is_small = self._per_metric[metric_of(series)] < limit // _SMALL_METRIC_SHARE
            room = 2 * limit if is_small else limit
            if len(self.heard) >= room or self._bytes >= room * _BYTES_PER_SERIES:
                return False
            self._add(series, now)
        self.heard[series] = now
        return True

    def admit_reserved(self, series: Series, now: Instant, claims: Iterable[Hashable]) -> bool:
        """Admit a new series beyond the limit, if one of those that need it has room left."""
        for claim in claims:
            if self._reserved[claim] < RESERVED_SERIES:
                self._reserved[claim] += 1
                self._claims[series] = claim
                self._add(series, now)
                return True
        return False

    def note_published(self, published: Iterable[Series]) -> None:
        for series in published:
            namespace, name, _ = series.split("\n", 2)
            self.published.add((namespace, name))

    def _add(self, series: Series, now: Instant) -> None:
        self._index(series)
        self.heard[series] = now
        self.expires = self.expires or now + LIVE_SECONDS

    def expire(self, now: Instant) -> None:
        """Drop idle series. This scans them all, so it runs at most once a minute."""
        if self.expires is not None and now >= self.expires:
            self.heard = {s: time for s, time in self.heard.items() if now < time + LIVE_SECONDS}
            self.by_name, self.by_raw_json, self._bytes = {}, {}, 0
            self._per_metric.clear()
            self._claims = {s: claim for s, claim in self._claims.items() if s in self.heard}
            self._reserved = Counter(self._claims.values())
            recent = {tuple(series.split("\n", 2)[:2]) for series in self.heard}
            self.published = {metric for metric in self.published if metric in recent}
            self.changes += 1
            for series in self.heard:
                self._index(series)
            oldest = min(self.heard.values(), default=None)
            self.expires = None if oldest is None else max(oldest + LIVE_SECONDS, now + 60)

    def _index(self, series: Series) -> None:
        self.by_name.setdefault(plain_name(series.split("\n", 2)[1]), []).append(series)
        self._bytes += len(series)
        self._per_metric[metric_of(series)] += 1
        self.changes += 1
