"""How a browser is signed in without ever seeing the token.

A link holds a *ticket*, which is soon worthless. The browser trades it for a *cookie*, with which
it can read, and a *proof*, which commands need as well. There are two because a browser sends a
cookie to every port of a host, and so to the applications there, while the proof stays with the
page's origin. All three are signed with the token, so every copy of the gateway knows them, and a
new token ends them.
"""

import hmac
import secrets
from collections.abc import Callable

from tidelog.shared.model.base import Instant, Seconds

TICKET_SECONDS = 15 * 60
SESSION_SECONDS = 7 * 86400


class Sessions:
    def __init__(self, token: str, clock: Callable[[], Instant]) -> None:
        self._key = token.encode()
        self._clock = clock
        self._spent: dict[str, Instant] = {}
        self.cookie_name = f"tidelog-{self._sign('name')[:8]}"
        """Its own, since the Tidelogs of one machine share a browser's cookies."""

    def ticket(self) -> str:
        return self._issue("ticket", TICKET_SECONDS)

    def redeem(self, ticket: str, host: str) -> str | None:
        """A cookie that is good only under this host name, if the ticket is good and unused."""
        now = self._clock()
        self._spent = {each: ends for each, ends in self._spent.items() if ends > now}
        if ticket in self._spent or not self._holds("ticket", ticket):
            return None
        self._spent[ticket] = now + TICKET_SECONDS
        return self._issue(f"session at {host}", SESSION_SECONDS)

    def is_open(self, cookie: str, host: str) -> bool:
        return self._holds(f"session at {host}", cookie)

    def proof(self, cookie: str) -> str:
        return self._sign("proof", cookie)

    def _issue(self, purpose: str, lifetime: Seconds) -> str:
        claim = f"{int(self._clock() + lifetime):x}-{secrets.token_hex(4)}"
        return f"{claim}-{self._sign(purpose, claim)}"

    def _holds(self, purpose: str, given: str) -> bool:
        claim, _, signature = given.rpartition("-")
        genuine = same(signature, self._sign(purpose, claim))
        return genuine and int(claim.partition("-")[0], 16) > self._clock()

    def _sign(self, *parts: str) -> str:
        return hmac.digest(self._key, ascii(parts).encode(), "sha256")[:16].hex()


def same(given: str, expected: str) -> bool:
    """It takes as long wherever they differ."""
    return bool(given) and hmac.compare_digest(given.encode(errors="replace"), expected.encode())
