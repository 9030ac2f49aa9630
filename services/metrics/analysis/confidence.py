"""Ranges that stay true however often they are looked at (confidence sequences).

Test after every request with an ordinary confidence interval, and sooner or later chance alone
gives a verdict. Instead, bet against each candidate rate: if it is the true one, the winnings are
a martingale, and by Ville's inequality they ever reach 1/RISK with a probability of at most RISK.
The range is every rate that has not been beaten so. The bet is Robbins's beta-binomial mixture.
"""

from bisect import bisect_left
from collections.abc import Callable
from math import ceil, inf, lgamma, log, log1p, nan, pi

from tidelog.services.metrics.storage.buckets import Bucket
from tidelog.shared.model.analysis.measurements import Estimate
from tidelog.shared.model.base import Number

RISK = 0.01
"""The chance that a range ever leaves out the true value, over any number of looks."""

_GRID = 10**7


def rate(hits: int, trials: int) -> Estimate:
    """The chance of a hit."""
    if not trials:
        return _estimate(0, 0, 1)
    seen = hits / trials

    def is_below(step: int) -> bool:
        return step / _GRID < seen and _beaten(step / _GRID, hits, trials)

    def is_above(step: int) -> bool:
        return step / _GRID > seen and _beaten(step / _GRID, hits, trials)

    # Of the rates strictly between 0 and 1, the last that is too low and the first too high.
    steps = range(1, _GRID)
    low = _count_until(steps, lambda step: not is_below(step))
    high = _count_until(steps, is_above) + 1
    return _estimate(low / _GRID, seen, high / _GRID)


def percentile(values: Bucket, percent: float) -> Estimate:
    """Each value is below the true percentile with a known chance, so its rank can be bounded."""
    trials, share = values.count, percent / 100
    if not trials or values.sketch is None:
        return _estimate(0, nan, inf)

    def is_too_few(below: int) -> bool:
        return below < share * trials and _beaten(share, below, trials)

    def is_too_many(below: int) -> bool:
        return below > share * trials and _beaten(share, below, trials)

    counts = range(trials + 1)
    fewest = _count_until(counts, lambda below: not is_too_few(below))
    beyond = _count_until(counts, is_too_many)
    return _estimate(
        values.at_rank(fewest) if fewest else 0,
        values.at_rank(ceil(share * trials)),
        values.at_rank(beyond) if beyond <= trials else inf,
    )


def _count_until(numbers: range, test: Callable[[int], bool]) -> int:
    """How many come before the first that passes. All after that one pass too."""
    return bisect_left(numbers, 1, key=test)


def _beaten(chance: float, hits: int, trials: int) -> bool:
    misses = trials - hits
    mixture = lgamma(hits + 0.5) + lgamma(misses + 0.5) - lgamma(trials + 1) - log(pi)
    return mixture - hits * log(chance) - misses * log1p(-chance) >= -log(RISK)


def _estimate(low: float, value: float, high: float) -> Estimate:
    return Estimate(Number(low), Number(value), Number(high))
