import pytest

from tests.support.documents import policy
from tidelog.services.policy.arithmetic import wish
from tidelog.shared.model.strategies import RollingUpdate
from tidelog.shared.model.workloads import Size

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
    assert RollingUpdate(surge, unavailable).limits(replicas)[1:] == expected
