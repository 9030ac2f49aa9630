"""Authentication by token or session cookie, CSRF protection, and security headers."""

from http import HTTPStatus

from aiohttp import web

from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.route import Access
from tidelog.services.gateway.http.sessions import secrets_equal

PROOF_HEADER = "Tidelog-Proof"
SECURITY_HEADERS = {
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
"""Sent with every response."""


def authenticate(call: Call, access: Access) -> None:
    if access is Access.ANYONE:
        return
    config = call.state.config
    if (token := bearer_token(call.request)) is None:
        _authenticate_session(call)
    elif not secrets_equal(token, config.token):
        if not secrets_equal(token, config.metrics_token):
            raise _unauthorized()
        if access is not Access.PUBLISHER:
            raise ApiError(HTTPStatus.FORBIDDEN, "this token can only publish metrics.")


def bearer_token(request: web.Request) -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    # Ignore other schemes, which may be meant for a reverse proxy.
    return token.strip() if scheme.lower() == "bearer" else None


def can_send_commands(call: Call) -> bool:
    """Whether an authenticated caller may send commands. A cookie without a proof may not."""
    proof = call.request.headers.get(PROOF_HEADER, "")
    return bearer_token(call.request) is not None or secrets_equal(
        proof, call.state.sessions.proof(_cookie(call))
    )


def _cookie(call: Call) -> str:
    return call.request.cookies.get(call.state.sessions.cookie_name, "")


def _authenticate_session(call: Call) -> None:
    request = call.request
    if not call.state.sessions.is_open(_cookie(call), request.host):
        raise _unauthorized()
    require_same_origin(request)
    if request.method != "GET" and not can_send_commands(call):
        raise ApiError(
            HTTPStatus.UNAUTHORIZED,
            f"a session's commands need the header {PROOF_HEADER}, with what signing in left in "
            "localStorage as tidelog-proof. `tidelog dashboard` signs in again.",
        )


def require_same_origin(request: web.Request) -> None:
    """Refuse cross-origin requests. SameSite alone would allow other ports of this host."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site is not None:
        own = site in {"same-origin", "none"}
    else:
        own = origin in {None, f"http://{request.host}", f"https://{request.host}"}
    if not own:
        raise ApiError(HTTPStatus.FORBIDDEN, "only Tidelog's own pages can use a session.")


def _unauthorized() -> ApiError:
    return ApiError(
        HTTPStatus.UNAUTHORIZED,
        "the token is missing or wrong. `tidelog env`, run where Tidelog runs, prints "
        "TIDELOG_TOKEN; HTTP clients send it as `Authorization: Bearer TOKEN`. "
        "`tidelog dashboard` signs a browser in.",
    )
