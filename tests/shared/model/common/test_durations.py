import pytest

from tidelog.services.replay.when import parse_duration_option, parse_when
from tidelog.shared.model.common.formatting import parse_duration


@pytest.mark.parametrize(("text", "seconds"), [("500ms", 0.5), ("90s", 90), ("1.5h30m", 7200)])
def test_manifests_and_options_read_a_duration_alike(text, seconds):
    assert parse_duration(text) == parse_duration_option(text) == seconds
    assert parse_when(text, now=10_000) == 10_000 - seconds


def test_only_the_command_line_has_days():
    assert parse_duration("1d") is None
    assert parse_duration_option("1d12h") == 129_600
    assert parse_when("1d", now=100_000) == 13_600


@pytest.mark.parametrize("text", ["", "s", "-1s", "1w", "1 s"])
def test_anything_else_is_refused(text):
    assert parse_duration(text, allow_days=True) is None
    with pytest.raises(ValueError, match="not a length of time"):
        parse_duration_option(text)
