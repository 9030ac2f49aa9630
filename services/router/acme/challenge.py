"""HAProxy's answer to an HTTP-01 challenge. No I/O.

The answer is the token from the URL and the account's thumbprint, so any router can give it.
"""

from collections.abc import Iterator

_PREFIX = "/.well-known/acme-challenge/"


def challenge_rules(thumbprints_map: str) -> Iterator[str]:
    """Actions for `http-request`. They need req.host, and must come before any redirect."""
    thumbprint = f"var(req.host),map({thumbprints_map})"
    # The token is sent back, so it may have only the characters that RFC 8555 allows.
    is_challenge = f"{{ path_beg {_PREFIX} }} {{ path,field(4,/,0) -m reg ^[-_A-Za-z0-9]+$ }}"
    answer = f'content-type text/plain lf-string "%[path,field(4,/)].%[{thumbprint}]"'
    yield f"return status 200 {answer} if {is_challenge} {{ {thumbprint} -m found }}"
