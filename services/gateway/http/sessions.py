"""Browser sessions, which never expose the API token to the browser.

A sign-in link holds a short-lived, single-use *ticket*. The browser exchanges it for a *cookie*,
which allows reads, and a *proof* (a CSRF token), which commands also need. A cookie is not enough,
because browsers send it to every port of a host, including users' applications. The proof is kept
in localStorage, which is per origin.

All three are signed with the home's token, so any copy of the gateway can verify them, and changing
that revokes them. A named token's ticket and cookie hold its uid, so they have its role, and end
with it.
"""

import hmac
import secrets
from collections.abc import Callable

from tidelog.shared.model.base import Instant, Seconds, Uid

TICKET_SECONDS = 15 * 60
SESSION_SECONDS = 7 * 86400


class Sessions:
    def __init__(self, token: str, clock: Callable[[], Instant]) -> None:
        self._key = token.encode()
        self._clock = clock
        self._used_tickets: dict[str, Instant] = {}
        self.cookie_name = f"tidelog-{self._sign('name')[:8]}"
        """Unique to this installation, since several on one machine share a browser's cookies."""

    def ticket(self, token: Uid = "") -> str:
        return self._issue("ticket", TICKET_SECONDS, token)

    def redeem(self, ticket: str, host: str) -> str | None:
        """Exchange a valid, unused ticket for a cookie that works only with this host name."""
        now = self._clock()
        self._used_tickets = {each: ends for each, ends in self._used_tickets.items() if ends > now}
        if ticket in self._used_tickets or not self._verify("ticket", ticket):
            return None
        self._used_tickets[ticket] = now + TICKET_SECONDS
        return self._issue(f"session at {host}", SESSION_SECONDS, token_of(ticket))

    def is_open(self, cookie: str, host: str) -> bool:
        return self._verify(f"session at {host}", cookie)

    def proof(self, cookie: str) -> str:
        return self._sign("proof", cookie)

    def _issue(self, purpose: str, lifetime: Seconds, token: Uid) -> str:
        claim = f"{int(self._clock() + lifetime):x}-{secrets.token_hex(4)}"
        claim += f"-{token}" if token else ""
        return f"{claim}-{self._sign(purpose, claim)}"

    def _verify(self, purpose: str, given: str) -> bool:
        claim, _, signature = given.rpartition("-")
        genuine = secrets_equal(signature, self._sign(purpose, claim))
        return genuine and int(claim.partition("-")[0], 16) > self._clock()

    def _sign(self, *parts: str) -> str:
        return hmac.digest(self._key, ascii(parts).encode(), "sha256")[:16].hex()


def token_of(verified: str) -> Uid:
    """The uid of the token behind a ticket or a cookie. Empty for the home's token."""
    _expiry, _nonce, *token, _signature = verified.split("-")
    return "".join(token)


def secrets_equal(given: str, expected: str) -> bool:
    """Compare secrets in constant time. An empty one never matches."""
    return bool(given) and hmac.compare_digest(given.encode(errors="replace"), expected.encode())
