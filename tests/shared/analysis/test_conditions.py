import json
from contextlib import suppress
from math import inf, nan

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidelog.services.rollout_controller.analysis.verdict import by_conditions
from tidelog.shared.analysis import jsonpath
from tidelog.shared.analysis.syntax import AGGREGATES, PREDICATES, ConditionError, parse
from tidelog.shared.model.analysis.measurements import Check, Json
from tidelog.shared.model.analysis.providers import Provider
from tidelog.shared.model.log import codec


def measure(result, success="", failure=""):
    return by_conditions(Check("m", Provider(), success, failure), Json(json.dumps(result)), 0)


def verdict(result, success="", failure=""):
    return measure(result, success, failure).verdict


def values(*numbers):
    return [{"Values": list(numbers)}]


@pytest.mark.parametrize(
    ("condition", "meets", "misses"),
    [
        ("result[0] >= 0.95", [0.95], [0.9, 1]),
        ("result <= 0.01", 0.01, 0.02),
        ("result == true", True, 1),
        ("result == 'It worked!'", "It worked!", "no"),
        ("result.major == '1'", {"major": "1"}, {"major": 1}),
        ("result.ok && result.share >= 0.90", {"ok": True, "share": 1}, {"ok": False}),
        ("default(result, 0) < 5", None, 5),
        ("len(result) == 0 || result[0] >= 0.95", [], [0.5]),
        ("isNaN(result) || result >= 0.95", nan, 0.5),
        ("isInf(result)", -inf, 1),
        ("isNil(result) || result > 1", None, 1),
        ("isNil(result.error)", {"b": 1}, {"error": "x"}),
        ("max(result) < 0.05", [0.01, 0.04], [0.01, 0.05]),
        ("all(result, # < 1000)", [1, 999], [1, 1000]),
        (
            "len(result[0].Values) >= 2 and all(result[0].Values, {# <= 0.01})",
            values(0, 0.01),
            values(0),
        ),
        (
            "all(result.a.b, {asFloat(.value) >= 9900})",
            {"a": {"b": [{"value": "9900.5"}]}},
            {"a": {"b": [{"value": "99"}]}},
        ),
        ("asInt(result) == 3", "3", 4.5),
        ("1 + 2 * result - 6 / 3 == 5 % 3", 1.5, 2),
        ("-result[-1] > 1e-3", [0, -1], [-1, 0]),
        ("not (result in ['a', \"b\"]) or result endsWith 'b'", "b", "a"),
        ("result not in [1, 2]", 3, 2),
        ("result['a-b'] contains 'p'", {"a-b": "up"}, {"a-b": "down"}),
        ("(result.a?.b ?? 0) < 1", {"c": 1}, {"a": {"b": 1}}),
        ("result.a == nil ? result.b : false", {"b": True}, {"a": 1, "b": True}),
        ("count(result, # > 1) == 0 && mean(map(result, # * 2)) == 1", [0, 1], [0, 2]),
        ("sum(filter(result, # > 5)) < 3", [1], [6]),
        ("any(result, one(#, # == 1))", [[1, 2]], [[1, 1]]),
        ("1 / result > 10", 0, 1),
    ],
)
def test_a_condition_decides_both_ways(condition, meets, misses):
    assert (verdict(meets, condition), verdict(misses, condition)) == ("Successful", "Failed")
    assert verdict(meets, failure=condition) == "Failed"


@pytest.mark.parametrize("condition", ["result == 1", "0 != result", "result not in [0, 1]"])
def test_a_list_compared_with_a_number_is_an_error_and_no_pass(condition):
    for found in (measure([1], condition), measure([1], failure=condition)):
        assert found.verdict == "Error"
        assert "Add [0] for its first" in found.message


def test_with_both_conditions_failure_comes_first_and_neither_is_inconclusive():
    verdicts = [verdict(value, "result > 2", "result < 1 || result > 9") for value in (0, 2, 3, 10)]
    assert verdicts == ["Failed", "Inconclusive", "Successful", "Failed"]


def test_with_no_condition_any_real_result_passes():
    assert {verdict(result) for result in (0, "", [1], {"a": None})} == {"Successful"}


@pytest.mark.parametrize(
    ("result", "success", "failure"),
    [
        (nan, "", ""),
        ([], "", ""),
        (None, "", ""),
        ([nan], "", "result[0] > 0.05"),
        ([nan], "result[0] != 1", ""),
        ([nan], "len(result) > 0", ""),
        ([0, nan], "", "max(result) > 1"),
        ([0, nan], "!any(result, # > 1)", ""),
        ([0, 0], "", "result[0] / result[1] > 0.1"),
        ("NaN", "", "asFloat(result) > 1"),
        ([], "all(result, # < 1)", ""),
        ([], "len(filter(result, # > 1)) == 0", ""),
        ({"rates": []}, "sum(result.rates) < 1", ""),
        ({"other": 1}, "result.status != 'down'", ""),
    ],
)
def test_nothing_passes_on_nan_or_on_no_data(result, success, failure):
    assert verdict(result, success, failure) == "Inconclusive"


def test_unless_a_condition_tests_for_that():
    assert verdict([nan], failure="!isNaN(result[0]) && result[0] > 1") == "Successful"
    assert verdict([], failure="len(result) > 0 && result[0] > 1") == "Successful"
    assert verdict({"error": None}, "result.error == nil") == "Successful"
    assert verdict({"error": "x"}, "result.error != nil") == "Successful"
    assert verdict([], "result == []") == "Successful"


def test_nan_fails_a_success_condition():
    assert verdict([nan], "result[0] >= 0.95") == "Failed"


@pytest.mark.parametrize(
    ("result", "condition", "words"),
    [
        ([], "result[0] > 1", "there is no item 0 in a list of 0"),
        ([1], "result > 1", "> needs a number, and got a list. Add [0]"),
        ("2", "result > 1", "Convert it with asFloat"),
        (1, "result", "a condition needs true or false, and got a number"),
        ({}, "result.a.b == 1", "the field 'b' needs an object, and got nil"),
        ([1] * 999, "all(result, all(result, all(result, true)))", "more than 200,000 steps"),
    ],
)
def test_a_condition_that_cannot_be_worked_out_is_an_error(result, condition, words):
    measurement = measure(result, condition)
    assert measurement.verdict == "Error"
    assert words in measurement.message


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("result = 1", "To compare, write =="),
        ("reslt > 1", "Did you mean result?"),
        ("result > ", "expected a value and found the end"),
        ("result == 'a", "a quote is never closed"),
        ("# > 1", "expected a value and found '#'"),
        ("len(result, 1)", "len takes 1, not 2"),
        ("open('file')", "'open' is not known"),
        ("(" * 100, "nests more than"),
        ("1 + " * 200, "more than 300"),
    ],
)
def test_bad_syntax_is_named(condition, words):
    with pytest.raises(ConditionError) as raised:
        parse(condition)
    assert words in str(raised.value)


def test_the_longest_chains_do_not_run_out_of_stack():
    assert verdict(1, " + ".join(["1"] * 149) + " > 0") == "Successful"
    assert verdict({}, "result" + "?.a" * 148 + " == nil") == "Successful"


DATA = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["", "1", "nan"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)
LEAVES = ("result", "result.a", "result[0]", "#", "0", "-1", "1e999", "'a'", "nil", "true", "[]")
OPERATORS = ("+", "-", "*", "/", "%", "<", "==", "&&", "||", "??", "in", "not in", "contains")
FUNCTIONS = ("asInt", "asFloat", "isNaN", "isInf", "isNil", "len", "abs", "!", "-", *AGGREGATES)
EXPRESSIONS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds("{}({})".format, st.sampled_from(FUNCTIONS), inner)
        | st.builds("{}({}, {})".format, st.sampled_from((*PREDICATES, "default")), inner, inner)
        | st.builds("{}[{}]".format, inner, inner)
    ),
    max_leaves=4,
)
JUMBLE = st.lists(
    st.sampled_from((*LEAVES, *OPERATORS, *FUNCTIONS, *"()[]{},.?:'\\", "all(")), max_size=12
).map(" ".join)


@settings(max_examples=400)
@given(EXPRESSIONS | JUMBLE | st.text(), DATA)
def test_any_condition_on_any_result_gives_a_short_verdict_that_can_be_stored(condition, result):
    assert len(codec.encode(measure(result, condition))) < 4000


PODS = {"pods": [{"name": "a", "load": 1.0}, {"name": "b@c", "load": 2.0, "x.y": True}]}


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("{$}", [PODS]),
        ("{.pods[0].name}", ["a"]),
        ("{$['pods'][-1].load}", [2]),
        ("{$.pods[*].load}", [1, 2]),
        ("{$.pods[1:].name}", ["b@c"]),
        ("{$..load}", [1, 2]),
        (r"{$.pods[1].x\.y}", [True]),
        ('{$.pods[?(@.name=="b@c")].load}', [2]),
        ("{$.pods[?(@.load < 2)].name}", ["a"]),
        ("{$.pods[2].name}", []),
        ("{$.pods.name}", []),
    ],
)
def test_a_json_path_finds_its_matches_in_order(path, found):
    assert list(jsonpath.matches(path, PODS)) == found


@given(st.lists(st.sampled_from([*"$.[]*'?(@):-0a\\", "..", "[?(@", ")]"])).map("".join), DATA)
def test_any_json_path_is_refused_or_runs(path, document):
    with suppress(ValueError):
        jsonpath.parse(f"{{{path}}}")
        assert len(list(jsonpath.matches(f"{{{path}}}", document))) < 100
