from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.common.selector import parse_selector

PODS = {
    "bare": {},
    "web": {"app": "web", "shard": "2"},
    "db": {"app": "db", "shard": "10"},
    "blank": {"app": "", "shard": "many"},
}


@pytest.mark.parametrize(
    ("text", "matched"),
    [
        ("", "bare web db blank"),
        ("app=web", "web"),
        ("app == web", "web"),
        ("app!=web", "bare db blank"),
        ("app=", "blank"),
        ("app in (web, db)", "web db"),
        ("app in ()", "blank"),
        ("app notin (web,db)", "bare blank"),
        ("app", "web db blank"),
        ("!app", "bare"),
        ("shard>2", "db"),
        ("shard<10", "web"),
        ("app in (web,db),shard>2", "db"),
        ("App=web", ""),
    ],
)
def test_a_selector_matches(text, matched):
    for selector in (parse_selector(text), parse_selector(str(parse_selector(text)))):
        assert [
            name for name, labels in PODS.items() if selector.matches(labels)
        ] == matched.split()


@pytest.mark.parametrize(
    "text", ["a=b,", ",", "!a=b", "a in b", "a>b", "a b", "a=-", "a=" + "b" * 64]
)
def test_a_bad_selector_is_refused(text):
    with pytest.raises(ValueError, match=r"selector|label|number"):
        parse_selector(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("250m", Fraction(1, 4)),
        ("3.", 3),
        (".25", Fraction(1, 4)),
        ("2Ki", 2048),
        ("2k", 2000),
        ("2E", 2 * 10**18),
        ("2E2", 200),
        ("0.2n", Fraction(1, 10**9)),
    ],
)
def test_a_quantity_is_read_exactly(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize("text", ["", "2K", "2GB", "2 Mi", "Mi", "2e999999999", "\u0662"])
def test_a_bad_quantity_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text)


@given(st.text("ab1 ,=!<>()in/."))
def test_a_selector_that_is_read_can_be_written_and_read_again(text):
    try:
        selector = parse_selector(text)
    except ValueError:
        return
    assert parse_selector(str(selector)) == selector
