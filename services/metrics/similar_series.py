"""Explains an alarm with no data, by finding the series that it may have meant. Pure."""

from collections.abc import Callable, Iterable
from difflib import SequenceMatcher, get_close_matches
from itertools import islice
from math import inf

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
    """The most similar live series. If the watched one is live, only one that outlasts it."""
    wanted = parse(watch.series)
    last_heard = max(
        (
            live.heard[series]
            for series in live.by_name.get(plain_name(wanted.name), ())
            if watch.wants(series)
        ),
        default=-inf,
    )

    # A third of the span is over a period, so a series that merely reports more often is left out.
    since = last_heard + watch.span / 3

    def outlasting(name: str) -> list[Series]:
        return [each for each in live.by_name.get(name, ()) if live.heard[each] > since]

    similar = _with_similar_name(plain_name(wanted.name), live.by_name, outlasting)
    misses = [
        NearMiss(found, _differences(wanted, found, any_unit=watch.any_unit))
        for found in map(parse, _shortlist(wanted, similar))
    ]
    if last_heard > -inf:
        # The watched series was right once, so another queue or host is no explanation.
        misses = [miss for miss in misses if not any(map(_is_another_thing, miss.differences))]
    return min(misses, key=_distance, default=None)


def _is_another_thing(difference: Difference) -> bool:
    wanted, found = difference.wanted, difference.found
    if not (difference.key and wanted and found):
        return False
    return SequenceMatcher(None, wanted[:40].lower(), found[:40].lower()).ratio() <= 0.5


def _shortlist(wanted: SeriesName, found: list[Series]) -> list[Series]:
    lines = [f"{wanted.namespace}\n{wanted.name}\n"]
    lines += (f"\n{key}\t{value}\n" for key, value in wanted.dimensions.items())
    for line in lines:
        found = [series for series in found if line in series] or found
    return sorted(found, key=len)[:_COMPARED]


def _with_similar_name(
    name: str, names: Iterable[str], named: Callable[[str], list[Series]]
) -> list[Series]:
    # Try transpositions first: in a short name they ruin the similarity ratio.
    swapped = (name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in range(len(name) - 1))
    for each in (name, *swapped):
        if found := named(each):
            return found
    # Any other single typo leaves the start or the end of the name intact.
    alike = (other for other in names if other[:2] == name[:2] or other[-2:] == name[-2:])
    close = get_close_matches(name, list(islice(alike, 10 * _COMPARED)), cutoff=0.8)
    return next(filter(None, map(named, close)), [])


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
