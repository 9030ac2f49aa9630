"""Signing a browser in and out."""

from http import HTTPStatus
from typing import Annotated, NotRequired, TypedDict

from aiohttp import web
from msgspec import Struct

from tidelog.services.gateway.http.auth import bearer_token, caller_behind, require_same_origin
from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.route import API
from tidelog.services.gateway.http.sessions import SESSION_SECONDS, TICKET_SECONDS
from tidelog.shared.model.config.token import Role


class Ticket(TypedDict):
    """The link that signs in is /sign-in#TICKET."""

    ticket: str
    seconds: int


class SignInBody(Struct, forbid_unknown_fields=True):
    ticket: str


class Proof(TypedDict):
    proof: str


class SignedIn(TypedDict):
    """`token` is absent for the home's token, and `namespace` for one that is not confined."""

    signedIn: bool
    role: NotRequired[Role]
    token: NotRequired[str]
    namespace: NotRequired[str]


async def issue_ticket(call: Call) -> Ticket:
    if bearer_token(call.request) is None:
        raise ApiError(HTTPStatus.FORBIDDEN, "a session cannot renew itself. Use the token.")
    return {"ticket": call.state.sessions.ticket(call.caller.uid), "seconds": TICKET_SECONDS}


async def sign_in(call: Call, body: SignInBody) -> Annotated[web.Response, Proof]:
    request, sessions = call.request, call.state.sessions
    require_same_origin(request)
    if not (cookie := sessions.redeem(body.ticket, request.host)):
        raise ApiError(
            HTTPStatus.UNAUTHORIZED,
            "this link has been used, or is too old. `tidelog dashboard` gives a new one.",
        )
    await caller_behind(call.state, cookie)
    response = web.json_response(Proof(proof=sessions.proof(cookie)))
    response.set_cookie(
        sessions.cookie_name,
        cookie,
        max_age=SESSION_SECONDS,
        path=API,
        httponly=True,
        samesite="Strict",
        # Behind a proxy that terminates TLS, only Origin shows that the browser uses HTTPS.
        secure=request.secure or request.headers.get("Origin", "").startswith("https:"),
    )
    return response


async def check(call: Call) -> SignedIn:
    caller, found = call.caller, SignedIn(signedIn=True)
    if caller.role:
        found["role"] = caller.role
    if caller.token:
        found["token"] = caller.token.name
    if caller.namespace:
        found["namespace"] = caller.namespace
    return found


async def sign_out(call: Call) -> Annotated[web.Response, SignedIn]:
    response = web.json_response(SignedIn(signedIn=False))
    response.del_cookie(call.state.sessions.cookie_name, path=API)
    return response
