import math
import random
from fractions import Fraction

import pytest
from ddsketch import DDSketch
from hypothesis import given
from hypothesis import strategies as st

from tidelog.services.metrics.storage.buckets import Bucket
from tidelog.shared.messages.samples import MAX_VALUE, StatisticSet

values = st.lists(st.just(0.0) | st.floats(1e-300, MAX_VALUE), min_size=1, max_size=40)


def added(*given):
    bucket = Bucket.empty(percentiles=True)
    for each in given:
        bucket.add(each)
    return bucket


@given(values, st.sampled_from(["0", "0.1", "10", "50", "90", "99.9", "100"]))
def test_a_percentile_is_within_one_percent_of_the_nearest_rank(values, percent):
    exact = sorted(values)[max(math.ceil(Fraction(percent) / 100 * len(values)), 1) - 1]
    assert abs(added(*values).statistic(f"p{percent}") - exact) <= exact / 100


@given(values, values)
def test_a_sketch_is_the_same_however_it_was_put_together(first, second):
    merged = Bucket.of(first)
    merged.merge(added([(value, 1) for value in second]))
    assert merged.sketch == added(*second, *first).sketch


def test_it_agrees_with_ddsketch():
    generator, theirs = random.Random(1), DDSketch(relative_accuracy=0.001)
    latencies = [generator.lognormvariate(-3, 1.5) for _ in range(10_001)]
    for latency in latencies:
        theirs.add(latency)
    ours = Bucket.of(latencies)
    for percent in (1, 25, 50, 90, 99):
        expected = theirs.get_quantile_value(percent / 100)
        assert ours.statistic(f"p{percent}") == pytest.approx(expected, rel=0.011)
    assert len(ours.sketch) < 600


def test_counts_weigh_their_values():
    bucket = added([(0.0, 90), (5.0, 9), (70.0, 1)])
    found = [bucket.statistic(name) for name in ("p90", "p91", "p99", "p99.1")]
    assert found == pytest.approx([0, 5, 5, 70], rel=0.01)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (-1.0, None),
        (StatisticSet(2, 6, 2, 4), None),
        (StatisticSet(3, 12, 4, 4), 4),
        (StatisticSet(1, 4, 4, 4), 4),
    ],
)
def test_a_negative_value_or_a_summary_of_unequal_ones_gives_no_percentile(given, expected):
    assert added(1.0, given).statistic("p100") == expected
    assert added(1.0, given).statistic("Average") is not None
