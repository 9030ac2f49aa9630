import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.documents import policy
from tidelog.services.policy.arithmetic import wish
from tidelog.services.rollout_controller.arithmetic import Limits, Set, resolve, roll, spread
from tidelog.shared.model.workloads import RollingUpdate, Size

PERCENT = "PercentChangeInCapacity"


def working(size, amount, by="ChangeInCapacity", limit=5000, **spec):
    return [str(step) for step in wish(policy("p", amount, by, **spec).spec, size, limit)]


@pytest.mark.parametrize(
    ("start", "percent", "end"),
    [(1, 30, 2), (9, 30, 11), (9, -30, 7), (2, -1, 1), (0, 50, 0), (4, 0, 4)],
)
def test_a_percentage_rounds_toward_zero_but_changes_at_least_one(start, percent, end):
    assert wish(policy("p", percent, PERCENT).spec, Size(start), 5000)[-1].size == end


def test_each_limit_adds_its_line_to_the_working():
    assert working(Size(4, 1, 6), 10, PERCENT, min_adjustment_magnitude=3) == [
        "4 + 10% is 5",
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
    assert resolve(RollingUpdate(surge, unavailable), replicas)[1:] == expected


def test_unavailable_old_pods_go_before_available_ones():
    sets = [Set(4, available=4), Set(3, available=0), Set(1, available=0)]
    assert roll(sets, new=2, limits=Limits(6, surge=2, unavailable=2)) == [4, 0, 1]


def test_a_change_of_size_is_shared_in_proportion():
    sets = [Set(6, sized_under=8), Set(2, sized_under=8)]
    assert spread(sets, Limits(14, surge=2)) == [12, 4]


@given(st.integers(1, 30), st.integers(0, 10), st.integers(0, 10), st.randoms())
def test_a_rolling_update_keeps_its_limits_and_ends(replicas, surge, unavailable, random):
    limits = resolve(RollingUpdate(surge, unavailable), replicas)
    old, new = Set(replicas, replicas), Set(0, 0)
    for _ in range(10 * replicas):
        sizes = roll([old, new], 1, limits)
        old, new = Set(sizes[0], min(sizes[0], old.available)), Set(sizes[1], new.available)
        assert old.size + new.size <= limits.most
        assert old.available + new.available >= limits.fewest_available
        new = Set(new.size, random.randint(min(new.available + 1, new.size), new.size))
    assert (old, new) == (Set(0, 0), Set(replicas, replicas))
