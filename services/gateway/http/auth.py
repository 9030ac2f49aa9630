"""Who may call a route, and what a browser may do with the answer."""

from http import HTTPStatus

from aiohttp import web

from tidelog.services.gateway.http.errors import Problem
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.route import Access
from tidelog.services.gateway.http.sessions import same

PROOF_HEADER = "Tidelog-Proof"
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
"""On every answer."""


def admit(call: Call, access: Access) -> None:
    if access is Access.ANYONE:
        return
    config = call.state.config
    if (token := bearer(call.request)) is None:
        _admit_browser(call)
    elif not same(token, config.token):
        if not same(token, config.metrics_token):
            raise _unknown()
        if access is not Access.PUBLISHER:
            raise Problem(HTTPStatus.FORBIDDEN, "this token can only publish metrics.")


def bearer(request: web.Request) -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    # Another scheme may be meant for a proxy in between.
    return token.strip() if scheme.lower() == "bearer" else None


def may_command(call: Call) -> bool:
    """Of a caller who has been admitted. It is false for one who has only a cookie."""
    proof = call.request.headers.get(PROOF_HEADER, "")
    return bearer(call.request) is not None or same(proof, call.state.sessions.proof(_cookie(call)))


def _cookie(call: Call) -> str:
    return call.request.cookies.get(call.state.sessions.cookie_name, "")


def _admit_browser(call: Call) -> None:
    request = call.request
    if not call.state.sessions.is_open(_cookie(call), request.host):
        raise _unknown()
    require_own_page(request)
    if request.method != "GET" and not may_command(call):
        raise Problem(
            HTTPStatus.UNAUTHORIZED,
            f"a session's commands need the header {PROOF_HEADER}, with what signing in left in "
            "localStorage as tidelog-proof. `tidelog dashboard` signs in again.",
        )


def require_own_page(request: web.Request) -> None:
    """SameSite is not enough: an application on another port of this host is the same site."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site is not None:
        own = site in {"same-origin", "none"}
    else:
        own = origin in {None, f"http://{request.host}", f"https://{request.host}"}
    if not own:
        raise Problem(HTTPStatus.FORBIDDEN, "only Tidelog's own pages can use a session.")


def _unknown() -> Problem:
    return Problem(
        HTTPStatus.UNAUTHORIZED,
        "the token is missing or wrong. `tidelog env`, run where Tidelog runs, prints "
        "TIDELOG_TOKEN; HTTP clients send it as `Authorization: Bearer TOKEN`. "
        "`tidelog dashboard` signs a browser in.",
    )
