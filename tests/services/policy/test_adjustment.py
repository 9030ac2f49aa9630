from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.documents import policy
from tidelog.services.policy.adjustment import simple_adjustment
from tidelog.services.rollout_controller.strategies import rolling
from tidelog.shared.model.workloads.group import Revision, Size
from tidelog.shared.model.workloads.strategies import Limits, RollingUpdate

PERCENT = "PercentChangeInCapacity"


def working(size, amount, by="ChangeInCapacity", limit=5000, **spec):
    return [
        str(step) for step in simple_adjustment(policy("p", amount, by, **spec).spec, size, limit)
    ]


@pytest.mark.parametrize(
    ("start", "percent", "end"),
    [(1, 30, 2), (9, 30, 11), (9, -30, 7), (2, -1, 1), (0, 50, 0), (4, 0, 4)],
)
def test_a_percentage_rounds_toward_zero_but_changes_at_least_one(start, percent, end):
    assert simple_adjustment(policy("p", percent, PERCENT).spec, Size(start), 5000)[-1].size == end


def test_each_limit_adds_its_line_to_the_working():
    assert working(Size(4, 1, 6), 10, PERCENT, min_adjustment_magnitude=3) == [
        "adding 10% of 4 pods, raised to the minimum of 1, makes 5",
        "a change of at least 3 makes it 7",
        "the maximum makes it 6",
    ]
    assert working(Size(2, 1, 6), -2) == ["2 - 2 is 0", "the minimum makes it 1"]
    assert working(Size(2), 99, "ExactCapacity", limit=50) == [
        "exactly 99",
        "the limit on pods makes it 50",
    ]


def test_a_policys_own_bounds_stop_it_but_never_reverse_it():
    assert working(Size(3), 5, max_replicas=4)[-1] == "the maximum makes it 4"
    assert working(Size(9), 5, max_replicas=4)[-1] == "the maximum makes it 9"
    assert working(Size(1), -5, min_replicas=2)[-1] == "the minimum makes it 1"


@pytest.mark.parametrize(
    ("replicas", "surge", "unavailable", "expected"),
    [
        (7, "30%", "30%", (3, 2)),
        (7, 0, "10%", (0, 1)),
        (2, 1, 5, (1, 2)),
        (100, "7%", "29%", (7, 29)),
    ],
)
def test_surge_rounds_up_and_unavailability_down(replicas, surge, unavailable, expected):
    assert RollingUpdate(surge, unavailable).limits(replicas)[1:] == expected


@dataclass(eq=False)
class Set:
    size: int
    available: int
    revision: Revision | None = None


def roll(sets, limits):
    """The sizes after one pass toward the last set."""
    for each in sets:
        each.revision = each.revision or Revision(1, limits.replicas, limits.most)
    family = SimpleNamespace(
        versions=sets,
        target=sets[-1],
        limits=limits,
        replicas=limits.replicas,
        spec=SimpleNamespace(paused=False),
        is_full=lambda _: False,
    )
    sizes = rolling.next_state(family).sizes
    return [sizes.get(each, 0) for each in sets]


def test_unavailable_old_pods_go_before_available_ones():
    assert roll([Set(4, 4), Set(3, 0), Set(1, 0)], Limits(6, surge=2, unavailable=2)) == [4, 0, 1]


def test_a_change_of_size_is_shared_in_proportion():
    before = Revision(1, 6, 8)
    assert roll([Set(6, 6, before), Set(2, 0, before)], Limits(14, surge=2)) == [12, 4]


@given(st.integers(1, 30), st.integers(0, 10), st.integers(0, 10), st.randoms())
def test_a_rolling_update_keeps_its_limits_and_ends(replicas, surge, unavailable, random):
    limits = RollingUpdate(surge, unavailable).limits(replicas)
    old, new = Set(replicas, replicas), Set(0, 0)
    for _ in range(10 * replicas):
        sizes = roll([old, new], limits)
        old, new = Set(sizes[0], min(sizes[0], old.available)), Set(sizes[1], new.available)
        assert old.size + new.size <= limits.most
        assert old.available + new.available >= limits.fewest_available
        new.available = random.randint(min(new.available + 1, new.size), new.size)
    assert (old.size, new.size, new.available) == (0, replicas, replicas)
