import click
import pytest

from tidelog.cli.hosting.acme_options import LETS_ENCRYPT, read
from tidelog.shared.config import Acme

URL = "https://127.0.0.1:14000/dir"
KEPT = Acme(URL, "ops@example.com")


@pytest.mark.parametrize(
    ("directory", "email", "kept", "expected"),
    [
        (None, None, None, None),
        (None, None, KEPT, KEPT),
        ("off", None, KEPT, None),
        (URL, None, None, Acme(URL)),
        ("letsencrypt", None, KEPT, Acme(LETS_ENCRYPT, KEPT.email)),
        (None, "new@example.com", KEPT, Acme(URL, "new@example.com")),
    ],
)
def test_each_option_is_kept_until_it_is_given_again(directory, email, kept, expected):
    assert read(directory, email, kept=kept) == expected


@pytest.mark.parametrize(
    ("directory", "email"),
    [
        (None, "ops@example.com"),
        ("lets-encrypt", None),
        ("http://127.0.0.1/dir", None),
        ("https://me:password@127.0.0.1/dir", None),
        (URL, "ops"),
        (URL, "a@example.com,b@example.com"),
    ],
)
def test_a_wrong_option_is_refused(directory, email):
    with pytest.raises(click.UsageError, match="--acme"):
        read(directory, email, kept=None)
