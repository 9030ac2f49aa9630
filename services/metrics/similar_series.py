"""Explains an alarm with no data, by finding the series that it may have meant. Pure."""

from difflib import SequenceMatcher, get_close_matches
from itertools import islice

from tidelog.services.metrics.series import LiveSeries, Series, parse, plain_name
from tidelog.services.metrics.storage.windows import Watch, Window
from tidelog.shared.model.common.series import Difference, NearMiss, SeriesName

_COMPARED = 30
"""How many of the best candidates are compared in full."""


def unusable_samples(window: Window, since: int, until: int) -> NearMiss | None:
    """Why a series that does get samples has no datapoint in the range, if that is the case."""
    series = parse(window.watch.series)
    if window.summary(since, until).count:
        return NearMiss(series, no_percentiles=True)
    if abs(window.lateness) > until - since:
        return NearMiss(series, lateness=round(window.lateness, 3))
    return None


def nearest(watch: Watch, live: LiveSeries) -> NearMiss | None:
    """The most similar live series. None if there is none, or the exact series is live."""
    wanted = parse(watch.series)
    misses = [
        NearMiss(found, _differences(wanted, found, any_unit=watch.any_unit))
        for found in map(parse, _candidates(wanted, live))
    ]
    best = min(misses, key=_distance, default=None)
    return best if best and best.differences else None


def _candidates(wanted: SeriesName, live: LiveSeries) -> list[Series]:
    found = _with_similar_name(plain_name(wanted.name), live)
    lines = [f"{wanted.namespace}\n{wanted.name}\n"]
    lines += (f"\n{key}\t{value}\n" for key, value in wanted.dimensions.items())
    for line in lines:
        found = [series for series in found if line in series] or found
    return sorted(found, key=len)[:_COMPARED]


def _with_similar_name(name: str, live: LiveSeries) -> list[Series]:
    if name in live.by_name:
        return live.by_name[name]
    # Try transpositions first: in a short name they ruin the similarity ratio.
    for at in range(len(name) - 1):
        if (swapped := name[:at] + name[at + 1] + name[at] + name[at + 2 :]) in live.by_name:
            return live.by_name[swapped]
    # Any other single typo leaves the start or the end of the name intact.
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
    """A dimension with a very different value identifies something else, so it weighs most."""
    return sum(
        2 - SequenceMatcher(None, each.wanted[:40], each.found[:40]).quick_ratio()
        if each.key and each.wanted and each.found
        else 1
        for each in miss.differences
    )
