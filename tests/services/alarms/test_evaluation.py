import pytest

from tests.support.documents import alarm
from tidelog.services.alarms.evaluation import evaluate, next_state
from tidelog.shared.model.alarms.alarm import Datapoint
from tidelog.shared.model.base import Number

KEEP = None


def evaluation(history, needed=4, periods=4, missing="missing", sign=">="):
    """In a history, oldest first, H is a high value, L a low one, = the threshold and . a gap."""
    spec = alarm(
        sign=sign,
        threshold=80,
        period=10,
        evaluation_periods=periods,
        datapoints_to_alarm=needed,
        treat_missing_data=missing,
    ).spec
    values = {"H": 90, "=": 80, "L": 10}
    points = (Datapoint(10 * n, Number(values[c]), 1) for n, c in enumerate(history) if c != ".")
    return evaluate(spec, tuple(points), time=10 * len(history))


def state(history, **spec):
    return next_state(evaluation(history, **spec))


@pytest.mark.parametrize(
    ("sign", "expected"),
    [(">=", "ALARM"), ("<=", "ALARM"), ("==", "ALARM"), (">", "OK"), ("<", "OK"), ("!=", "OK")],
)
def test_a_value_on_the_threshold_breaches_only_if_the_comparison_says_so(sign, expected):
    assert state("====", sign=sign) == expected


def test_one_good_point_ends_an_alarm_that_needs_them_all():
    assert state("HHHHHL") == "OK"


def test_breaches_count_in_any_order():
    assert state("LLHLLH", needed=2) == "ALARM"
    assert state("HHLLLH", needed=2) == "OK"


@pytest.mark.parametrize("missing", ["missing", "ignore", "breaching", "notBreaching"])
def test_older_points_stand_in_for_gaps_whatever_the_treatment(missing):
    assert state("HH.H.H", missing=missing) == "ALARM"
    assert state("LH.H.H", missing=missing) == "OK"


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ("missing", "INSUFFICIENT_DATA"),
        ("ignore", KEEP),
        ("breaching", "ALARM"),
        ("notBreaching", "OK"),
    ],
)
def test_with_no_data_the_treatment_decides(missing, expected):
    assert state("......", missing=missing) == expected


def test_a_lone_breach_alarms_only_once_it_is_old_enough_to_have_had_company():
    assert state("...H..") is KEEP
    assert state("..H...") == "ALARM"


@pytest.mark.parametrize(
    ("history", "before", "after"),
    [
        ("LHHH", "OK", "ALARM"),
        ("HLLL", "ALARM", "OK"),
        ("HHHL", "ALARM", KEEP),
        ("LLHH", "OK", KEEP),
        ("LLLH", "INSUFFICIENT_DATA", "ALARM"),
        ("HHHL", "INSUFFICIENT_DATA", "OK"),
        ("HH", "ALARM", "INSUFFICIENT_DATA"),
    ],
)
def test_by_aodhs_rule_mixed_datapoints_keep_the_state(history, before, after):
    spec = alarm(threshold=80, evaluation_periods=3, evaluation_rule="Aodh").spec
    points = (Datapoint(n, Number(90 if c == "H" else 10), 1) for n, c in enumerate(history))
    assert next_state(evaluate(spec, tuple(points), time=len(history)), before) == after


@pytest.mark.parametrize(
    ("history", "spec", "expected", "ending"),
    [
        ("..H...", {}, "ALARM", "breach, so it goes to ALARM once the oldest is 4 periods old)"),
        ("...H..", {}, KEEP, "breach, so it goes to ALARM once the oldest is 4 periods old)"),
        ("..HL..", {}, "OK", "(2 missing, not counted)"),
        ("....HH", {"needed": 2}, "ALARM", "(2 missing, not counted)"),
        ("HH.H.H", {}, "ALARM", "(2 missing, filled from older periods)"),
        ("..H...", {"missing": "ignore"}, KEEP, "(3 missing and ignored, so the state stays)"),
        ("......", {"missing": "ignore"}, KEEP, "had no data (ignored, so the state stays)"),
        ("..H...", {"missing": "breaching"}, "ALARM", "(3 missing, treated as breaching)"),
        ("..H...", {"missing": "notBreaching"}, "OK", "(3 missing, treated as notBreaching)"),
        ("LLHHHH", {}, "ALARM", "4 of 4 >= 80, 4 needed"),
    ],
)
def test_the_reason_names_the_rule_for_missing_data(history, spec, expected, ending):
    assert state(history, **spec) == expected
    assert str(evaluation(history, **spec)).endswith(ending)
