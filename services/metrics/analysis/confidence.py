"""Confidence sequences: confidence intervals that stay valid however often they are checked.

An ordinary interval that is checked after every request will sooner or later give a verdict by
chance. Instead, each candidate rate is tested with a likelihood ratio (Robbins's beta-binomial
mixture). For the true rate that ratio is a martingale, so by Ville's inequality it ever reaches
1/RISK with a probability of at most RISK. The interval is every rate that has not been rejected.
"""

from bisect import bisect_left
from collections.abc import Callable
from math import ceil, inf, lgamma, log, log1p, nan, pi

from tidelog.services.metrics.storage.buckets import Bucket
from tidelog.shared.model.analysis.measurements import Estimate
from tidelog.shared.model.base import Number

RISK = 0.01
"""The probability that an interval ever excludes the true value, over any number of checks."""

_GRID = 10**7


def rate(hits: int, trials: int) -> Estimate:
    """Estimate the probability of a hit."""
    if not trials:
        return _estimate(0, 0, 1)
    seen = hits / trials

    def is_below(step: int) -> bool:
        return step / _GRID < seen and is_rejected(step / _GRID, hits, trials)

    def is_above(step: int) -> bool:
        return step / _GRID > seen and is_rejected(step / _GRID, hits, trials)

    # Of the rates strictly between 0 and 1, the last that is too low and the first too high.
    steps = range(1, _GRID)
    low = _first_index(steps, lambda step: not is_below(step))
    high = _first_index(steps, is_above) + 1
    return _estimate(low / _GRID, seen, high / _GRID)


def percentile(values: Bucket, percent: float) -> Estimate:
    """Each value is below the true percentile with a known chance, so its rank can be bounded."""
    trials, share = values.count, percent / 100
    if not trials or values.sketch is None:
        return _estimate(0, nan, inf)

    def is_too_few(below: int) -> bool:
        return below < share * trials and is_rejected(share, below, trials)

    def is_too_many(below: int) -> bool:
        return below > share * trials and is_rejected(share, below, trials)

    counts = range(trials + 1)
    fewest = _first_index(counts, lambda below: not is_too_few(below))
    beyond = _first_index(counts, is_too_many)
    return _estimate(
        values.at_rank(fewest) if fewest else 0,
        values.at_rank(ceil(share * trials)),
        values.at_rank(beyond) if beyond <= trials else inf,
    )


def requests_to_bound(percent: float) -> int:
    """With fewer values than this, a percentile has no upper bound."""
    return _first_index(range(_GRID), lambda trials: is_rejected(percent / 100, trials, trials))


def _first_index(numbers: range, test: Callable[[int], bool]) -> int:
    """The index of the first number that passes the test. All later ones must pass too."""
    return bisect_left(numbers, 1, key=test)


def is_rejected(chance: float, hits: float, trials: int) -> bool:
    """Whether the evidence rules out that chance of a hit, which is between 0 and 1."""
    misses = trials - hits
    mixture = lgamma(hits + 0.5) + lgamma(misses + 0.5) - lgamma(trials + 1) - log(pi)
    return mixture - hits * log(chance) - misses * log1p(-chance) >= -log(RISK)


def _estimate(low: float, value: float, high: float) -> Estimate:
    return Estimate(Number(low), Number(value), Number(high))
