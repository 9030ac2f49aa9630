"""The key that identifies a series, and the set of series that are live."""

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
        self._bytes = 0

    def __len__(self) -> int:
        return len(self.heard)

    def admit(self, series: Series, now: Instant, limit: int) -> bool:
        """Note a sample, unless its series is new and there is no room."""
        if series not in self.heard:
            if len(self.heard) >= limit or self._bytes >= limit * _BYTES_PER_SERIES:
                return False
            self._index(series)
            self.expires = self.expires or now + LIVE_SECONDS
        self.heard[series] = now
        return True

    def expire(self, now: Instant) -> None:
        """Drop idle series. This scans them all, so it runs at most once a minute."""
        if self.expires is not None and now >= self.expires:
            self.heard = {s: time for s, time in self.heard.items() if now < time + LIVE_SECONDS}
            self.by_name, self.by_raw_json, self._bytes = {}, {}, 0
            self.changes += 1
            for series in self.heard:
                self._index(series)
            oldest = min(self.heard.values(), default=None)
            self.expires = None if oldest is None else max(oldest + LIVE_SECONDS, now + 60)

    def _index(self, series: Series) -> None:
        self.by_name.setdefault(plain_name(series.split("\n", 2)[1]), []).append(series)
        self._bytes += len(series)
        self.changes += 1
