"""A fast path for messages that have only single values of series that are already live. Pure.

Most of a sample's cost is in decoding, validating and sorting the text that names its series. A
sender encodes that text the same way each time, so bytes that were valid once are simply looked up.
Any other message takes the slow path, `read_samples`, which is the only one that reports errors.
"""

from itertools import repeat
from typing import Annotated

import msgspec
from msgspec import Raw

from tidelog.services.metrics.series import LiveSeries
from tidelog.services.metrics.storage.buckets import Point
from tidelog.shared.messages.samples import MAX_AGE, MAX_BYTES, MAX_LEAD, MAX_VALUE
from tidelog.shared.model.base import Instant
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.log.codec import UNREADABLE

_ROOM_FOR_SYNTAX = 200


class _SimpleSample(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    name: Raw
    value: Annotated[float, msgspec.Meta(ge=-MAX_VALUE, le=MAX_VALUE)]
    namespace: Raw = Raw()
    dimensions: Raw = Raw()
    unit: Raw = Raw()
    time: Annotated[float, msgspec.Meta(gt=0)] | None = None


_decode = msgspec.json.Decoder(_SimpleSample | list[_SimpleSample]).decode
_join = b"\0".join  # JSON never holds that byte.


class FastPath:
    """Handles one message.

    If `points` is empty, take the slow path and pass its result to `learn`.
    """

    def __init__(self, data: bytes, live: LiveSeries, settings: SettingsSpec) -> None:
        self._live = live
        self._samples = _samples(data, settings)
        self._raw_keys = [_join((s.name, s.namespace, s.dimensions, s.unit)) for s in self._samples]
        if live.cached_for_settings is not settings:
            live.cached_for_settings, live.by_raw_json = settings, {}

    def points(self, arrival: Instant) -> list[Point]:
        try:
            series = list(map(self._live.by_raw_json.__getitem__, self._raw_keys))
        except KeyError:
            return []
        times = [sample.time or arrival for sample in self._samples]
        if not times or min(times) < arrival - MAX_AGE or max(times) > arrival + MAX_LEAD:
            return []
        self._live.heard.update(zip(series, repeat(arrival)))
        values = [sample.value for sample in self._samples]
        return list(map(Point, series, times, values, repeat(arrival)))

    def learn(self, points: list[Point]) -> None:
        """Cache the series of a fully accepted message. The live series bound the cache's size."""
        live = self._live
        if len(points) == len(self._raw_keys) and len(live.by_raw_json) < 2 * len(live):
            for raw_key, point in zip(self._raw_keys, points, strict=True):
                if len(raw_key) < 2 * len(point.series) + _ROOM_FOR_SYNTAX:
                    live.by_raw_json[raw_key] = point.series


def _samples(data: bytes, settings: SettingsSpec) -> list[_SimpleSample]:
    try:
        found = _decode(data) if len(data) <= MAX_BYTES else []
    except UNREADABLE:
        return []
    samples = found if isinstance(found, list) else [found]
    return samples if len(samples) <= settings.max_samples_per_message else []
