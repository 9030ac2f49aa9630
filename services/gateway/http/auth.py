"""Authentication by token or session cookie, CSRF protection, and security headers."""

from dataclasses import replace
from http import HTTPStatus

from aiohttp import web

from tidelog.services.gateway.access.caller import Caller
from tidelog.services.gateway.access.routes import Access, require_role
from tidelog.services.gateway.access.tokens import find_token
from tidelog.services.gateway.http.errors import ApiError, Unauthorized
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.sessions import secrets_equal, token_of
from tidelog.services.gateway.state import State
from tidelog.shared.access_keys import TOKEN_PREFIX
from tidelog.shared.model.config.token import Token
from tidelog.shared.model.world import World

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


async def authenticate(call: Call, access: Access) -> Call:
    """The call with its caller, whose role allows this access."""
    if access is Access.ANYONE:
        return call
    token = bearer_token(call.request)
    caller = await (_session_caller(call) if token is None else _token_caller(call.state, token))
    call = replace(call, caller=caller)
    require_role(call, access)
    return call


async def _token_caller(state: State, token: str) -> Caller:
    if secrets_equal(token, state.config.token):
        return Caller("admin")
    if secrets_equal(token, state.config.metrics_token):
        return Caller("metrics")
    if not token.startswith(TOKEN_PREFIX):
        raise _unauthorized()
    return _holder(state, find_token(await _latest_world(state), token))


async def caller_behind(state: State, verified: str) -> Caller:
    """Whose ticket or cookie it is."""
    if not (uid := token_of(verified)):
        return Caller("admin")
    return _holder(state, (await _latest_world(state)).get(Token, uid))


def _holder(state: State, token: Token | None) -> Caller:
    if token is None:
        raise Unauthorized("the token is wrong, or has been revoked. Ask an admin for another.")
    caller = Caller.holding(token)
    state.require_valid(caller)
    return caller


async def _latest_world(state: State) -> World:
    """While NATS is down, the last known tokens still work, so that monitors can report that."""
    try:
        return await state.world()
    except ApiError:
        if state.not_ready_reason:
            raise
        return state.replica.world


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


async def _session_caller(call: Call) -> Caller:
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
    return await caller_behind(call.state, _cookie(call))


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
