from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidelog.shared.model.alarms.composite_rule import InState, holds, members, parse

SEEDED = settings(max_examples=150, derandomize=True, database=None, deadline=None)
STATES = ("OK", "ALARM", "INSUFFICIENT_DATA")
NAMES = ("a", "b.2", "AND", "TRUE")

# Each is a rule and the same in Python, whose operators bind in the same order.
TERMS = st.sampled_from([("TRUE", "True"), ("FALSE", "False")]) | st.builds(
    lambda state, name, quote: (f"{state}({quote}{name}{quote})", f"s[{name!r}] == {state!r}"),
    st.sampled_from(STATES),
    st.sampled_from(NAMES),
    st.sampled_from(["", '"']),
)
RULES = st.recursive(
    TERMS,
    lambda rules: (
        rules.map(lambda r: (f"NOT {r[0]}", f"not {r[1]}"))
        | rules.map(lambda r: (f"( {r[0]})", f"({r[1]})"))
        | st.builds(
            lambda a, word, b: (f"{a[0]} {word} {b[0]}", f"{a[1]} {word.lower()} {b[1]}"),
            rules,
            st.sampled_from(["AND", "OR"]),
            rules,
        )
    ),
    max_leaves=8,
)
WORLDS = st.fixed_dictionaries(dict.fromkeys(NAMES, st.sampled_from(STATES)))


@SEEDED
@given(RULES, WORLDS, WORLDS)
def test_a_rule_means_what_python_would_and_only_its_deciding_members_matter(rule, states, others):
    text, python = rule
    value, deciding = holds(parse(text), states)
    assert value == eval(python, {"s": states})
    assert deciding <= set(members(text))
    assert holds(parse(text), others | {name: states[name] for name in deciding})[0] == value


@SEEDED
@given(st.lists(st.sampled_from([*STATES, *NAMES, *'()" ', "NOT ", " OR "]) | st.text(max_size=3)))
def test_any_text_is_read_or_refused(pieces):
    text = "".join(pieces)
    with suppress(ValueError):
        assert holds(parse(text), dict.fromkeys(members(text), "OK"))[0] in {True, False}


def test_an_arn_stands_for_its_name():
    rule = 'ALARM("arn:aws:cloudwatch:us-east-1:123456789012:alarm:cpu")'
    assert parse(rule) == InState("cpu", "ALARM")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "ends too soon"),
        ("ALARM(a) and OK(b)", "at character 10, 'and OK.b.'. Write AND or OR"),
        ("(ALARM(a)", r"Add AND, OR or \)"),
        ('ALARM("a)', "at character 1"),
        ("NOT " * 2000 + "TRUE", "nested over"),
        ("(" * 240 + "TRUE" + ")" * 240, "nested over"),
        (" OR ".join(f"OK(a{n})" for n in range(101)), "100 alarms"),
        (" OR ".join(["TRUE"] * 501), "500 terms"),
        ("TRUE" + " " * 10_240, "characters"),
    ],
    ids=range(9),
)
def test_a_bad_rule_says_where_and_what(text, words):
    with pytest.raises(ValueError, match=words):
        parse(text)
