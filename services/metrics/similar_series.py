"""Finds the series that a watch with no data may have been meant for. Pure."""

from difflib import SequenceMatcher, get_close_matches
from itertools import islice

from tidelog.services.metrics.series import LiveSeries, Series, parse, plain_name
from tidelog.services.metrics.storage.windows import Track, Watch
from tidelog.shared.model.common.series import Difference, NearMiss, SeriesName

_COMPARED = 30
"""Of all that look alike at a glance, this many are compared in full."""


def flaw(track: Track, since: int, until: int) -> NearMiss | None:
    """Why the samples that it does get gave a range no datapoint."""
    series = parse(track.watch.series)
    if track.summary(since, until).count:
        return NearMiss(series, no_percentiles=True)
    if abs(track.lateness) > until - since:
        return NearMiss(series, lateness=round(track.lateness, 3))
    return None


def nearest(watch: Watch, live: LiveSeries) -> NearMiss | None:
    """None if nothing is near, or if the very series is live and has only fallen silent."""
    wanted = parse(watch.series)
    misses = [
        NearMiss(found, _differences(wanted, found, any_unit=watch.any_unit))
        for found in map(parse, _candidates(wanted, live))
    ]
    best = min(misses, key=_distance, default=None)
    return best if best and best.differences else None


def _candidates(wanted: SeriesName, live: LiveSeries) -> list[Series]:
    found = _alike_in_name(plain_name(wanted.name), live)
    lines = [f"{wanted.namespace}\n{wanted.name}\n"]
    lines += (f"\n{key}\t{value}\n" for key, value in wanted.dimensions.items())
    for line in lines:
        found = [series for series in found if line in series] or found
    return sorted(found, key=len)[:_COMPARED]


def _alike_in_name(name: str, live: LiveSeries) -> list[Series]:
    if name in live.by_name:
        return live.by_name[name]
    # Two letters that swap places are most of a short name, and leave it unlike by any ratio.
    for at in range(len(name) - 1):
        if (swapped := name[:at] + name[at + 1] + name[at] + name[at + 2 :]) in live.by_name:
            return live.by_name[swapped]
    # Any other slip of the hand leaves the start or the end as it was.
    alike = (other for other in live.by_name if other[:2] == name[:2] or other[-2:] == name[-2:])
    names = get_close_matches(name, list(islice(alike, 10 * _COMPARED)), n=1, cutoff=0.8)
    return live.by_name[names[0]] if names else []


def _differences(
    wanted: SeriesName, found: SeriesName, *, any_unit: bool
) -> tuple[Difference, ...]:
    compared = [
        Difference("namespace", wanted.namespace, found.namespace),
        Difference("name", wanted.name, found.name),
        *(
            Difference("dimension", wanted.dimensions.get(key), found.dimensions.get(key), key)
            for key in sorted(wanted.dimensions.keys() | found.dimensions.keys())
        ),
    ]
    if not any_unit and wanted.unit != found.unit:
        compared.append(Difference("unit", wanted.unit or "None", found.unit))
    return tuple(each for each in compared if each.wanted != each.found)


def _distance(miss: NearMiss) -> float:
    """A dimension with quite another value names another thing, so that is furthest."""
    return sum(
        2 - SequenceMatcher(None, each.wanted[:40], each.found[:40]).quick_ratio()
        if each.key and each.wanted and each.found
        else 1
        for each in miss.differences
    )
