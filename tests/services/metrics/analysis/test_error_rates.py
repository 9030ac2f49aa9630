"""How often the built-in comparison is wrong, when it is looked at again and again."""

from functools import cache
from math import log
from random import Random
from statistics import median

import pytest

from tidelog.services.metrics.analysis import confidence
from tidelog.services.metrics.storage.buckets import Bucket
from tidelog.services.rollout_controller.analysis.comparison import by_comparison
from tidelog.shared.model.analysis.measurements import Comparison, Traffic
from tidelog.shared.model.analysis.providers import Builtin, LowTraffic

LOOKS = sorted({round(1.15**power) for power in range(62)})
"""After the first request, and so on up to about 5,000."""

QUICK = confidence.percentile(Bucket.of([0.001] * 1000), 95)
rate = cache(confidence.rate)


def errors_at_each_look(random, chance, times=1):
    """The requests and errors so far, drawn by the gaps between errors."""

    def gap():
        return 1 + int(log(1 - random.random()) / log(1 - chance)) if chance else float("inf")

    errors, next_error = 0, gap()
    for look in LOOKS:
        while next_error <= look * times:
            errors, next_error = errors + 1, next_error + gap()
        yield look * times, errors


def release(random, canary, stable):
    """The verdict and the canary's requests by then, with a fifth of the traffic on the canary."""
    looks = zip(
        errors_at_each_look(random, canary), errors_at_each_look(random, stable, 4), strict=True
    )
    for both in looks:
        seen = Comparison(*(Traffic(n, errors, rate(errors, n), QUICK) for n, errors in both))
        verdict = by_comparison(Builtin(), seen, 0).verdict
        if verdict != "Inconclusive":
            break
    return verdict, seen.canary.requests


@pytest.mark.parametrize(
    ("canary", "stable", "verdict", "requests"),
    [
        (0.2, 0, "Failed", 54),
        (0.05, 0, "Failed", 407),
        (0.01, 0, "Inconclusive", LOOKS[-1]),
        (0, 0, "Successful", 942),
        (0.001, 0.001, "Successful", 1246),
        (0.05, 0.05, "Inconclusive", LOOKS[-1]),
    ],
)
def test_chance_decides_none_of_200_releases(canary, stable, verdict, requests):
    """The table in docs/analysis.md."""
    random = Random(1)
    verdicts, needed = zip(*(release(random, canary, stable) for _ in range(200)), strict=True)
    assert (set(verdicts), median(needed)) == ({verdict}, requests)


def quiet_release(random, canary, stable):
    """The verdict and the seconds by then, at 2 requests a second and a quarter on the canary."""
    rule, errors = Builtin(low_traffic=LowTraffic()), [0, 0]
    for seconds in range(2, 601, 2):
        errors[0] += random.random() < canary
        errors[1] += sum(random.random() < stable for _ in range(3))
        both = zip((seconds // 2, 3 * seconds // 2), errors, strict=True)
        seen = Comparison(*(Traffic(n, e, rate(e, n), steady(n)) for n, e in both))
        if (verdict := by_comparison(rule, seen, 0, seconds).verdict) != "Inconclusive":
            break
    return verdict, seconds


@cache
def steady(requests):
    return confidence.percentile(Bucket.of([0.001] * requests), 95)


@pytest.mark.parametrize(
    ("canary", "stable", "passed", "failed", "seconds"),
    [
        (1, 0, 0, 200, 12),
        (0.2, 0, 0, 200, 106),
        (0.1, 0, 0, 199, 270),
        (0.05, 0, 10, 55, 600),
        (0.02, 0, 92, 0, 600),
        (0, 0, 200, 0, 140),
        (0.01, 0.01, 196, 0, 198),
    ],
)
def test_what_low_traffic_lets_through_of_200_releases(canary, stable, passed, failed, seconds):
    """The second table in docs/analysis.md."""
    random = Random(1)
    verdicts, took = zip(*(quiet_release(random, canary, stable) for _ in range(200)), strict=True)
    found = verdicts.count("Successful"), verdicts.count("Failed"), median(took)
    assert found == (passed, failed, seconds)


def test_a_range_holds_the_true_rate_at_every_look_where_a_usual_interval_does_not():
    random, missed, usual_missed = Random(2), 0, 0
    for _ in range(400):
        looks = list(errors_at_each_look(random, 0.02))
        missed += any(not rate(e, n).low <= 0.02 <= rate(e, n).high for n, e in looks)
        usual_missed += any(abs(e / n - 0.02) > 2.576 * (0.02 * 0.98 / n) ** 0.5 for n, e in looks)
    assert missed <= 400 * confidence.RISK < usual_missed / 5


def test_a_range_holds_the_true_percentile_at_every_look():
    random, missed, true = Random(3), 0, -log(0.05)
    for _ in range(1000):
        times, ranges = Bucket.empty(percentiles=True), []
        for look in LOOKS[:42]:
            times.merge(Bucket.of([random.expovariate(1) for _ in range(look - times.count)]))
            ranges.append(confidence.percentile(times, 95))
        missed += any(not each.low <= true <= each.high for each in ranges)
        assert true / 2 < ranges[-1].low < ranges[-1].high < true * 2
    assert missed <= 1000 * confidence.RISK
