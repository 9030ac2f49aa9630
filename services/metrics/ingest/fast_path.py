"""The quick way in, for a message of plain values of series that are already live. Pure.

Most of the work on a sample goes into decoding, checking and sorting the text that names its
series. A sender spells that alike each time, so bytes that passed once are only looked up.
Anything else takes the long way, through `read_samples`, which alone says what is wrong.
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


class _Plain(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    name: Raw
    value: Annotated[float, msgspec.Meta(ge=-MAX_VALUE, le=MAX_VALUE)]
    namespace: Raw = Raw()
    dimensions: Raw = Raw()
    unit: Raw = Raw()
    time: Annotated[float, msgspec.Meta(gt=0)] | None = None


_decode = msgspec.json.Decoder(_Plain | list[_Plain]).decode
_join = b"\0".join  # JSON never holds that byte.


class Shortcut:
    """For one message. If it has no `points`, take the long way, and let it `learn` from that."""

    def __init__(self, data: bytes, live: LiveSeries, settings: SettingsSpec) -> None:
        self._live = live
        self._samples = _samples(data, settings)
        self._spellings = [
            _join((s.name, s.namespace, s.dimensions, s.unit)) for s in self._samples
        ]
        if live.spelled_under is not settings:
            live.spelled_under, live.spellings = settings, {}

    def points(self, arrival: Instant) -> list[Point]:
        try:
            series = list(map(self._live.spellings.__getitem__, self._spellings))
        except KeyError:
            return []
        times = [sample.time or arrival for sample in self._samples]
        if not times or min(times) < arrival - MAX_AGE or max(times) > arrival + MAX_LEAD:
            return []
        self._live.heard.update(zip(series, repeat(arrival)))
        values = [sample.value for sample in self._samples]
        return list(map(Point, series, times, values, repeat(arrival)))

    def learn(self, points: list[Point]) -> None:
        """Only from a message that was let in whole, within bounds that follow the live series."""
        live = self._live
        if len(points) == len(self._spellings) and len(live.spellings) < 2 * len(live):
            for spelling, point in zip(self._spellings, points, strict=True):
                if len(spelling) < 2 * len(point.series) + _ROOM_FOR_SYNTAX:
                    live.spellings[spelling] = point.series


def _samples(data: bytes, settings: SettingsSpec) -> list[_Plain]:
    try:
        found = _decode(data) if len(data) <= MAX_BYTES else []
    except UNREADABLE:
        return []
    samples = found if isinstance(found, list) else [found]
    return samples if len(samples) <= settings.max_samples_per_message else []
