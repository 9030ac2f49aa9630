"""Heat's signal URLs: a POST to one runs a scaling policy, and needs no token.

The URL's key is derived from the API token and the policy's uid. It is not stored, and stops
working when the token changes or the policy is deleted.
"""

import hmac
import re
import secrets
from http import HTTPStatus
from typing import Literal

from msgspec.structs import replace

from tidelog.services.gateway.http.auth import can_send_commands
from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.route import API
from tidelog.services.gateway.http.sessions import secrets_equal
from tidelog.shared.model.base import Resource, Uid, Value
from tidelog.shared.model.config.stack import LIVE, Stack
from tidelog.shared.model.log.inputs import Execute
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.world import World
from tidelog.shared.runtime.client import NoAnswer, send_command

PATH = f"{API}/policies/{{uid}}/{{key}}/signal"


class Signalled(Value):
    result: Literal["executed", "dropped"]
    note: str


def signal_path(token: str, policy: Uid) -> str:
    return PATH.format(uid=policy, key=_key(token, policy))


def with_signal_urls(call: Call, world: World, resource: Resource) -> Resource:
    """Fill in the signal URLs in a Stack's outputs, with the host name that the caller used.

    The URLs are credentials that outlast any named token, so only an admin gets them.
    """
    if (
        not isinstance(resource, Stack)
        or call.caller.role != "admin"
        or not can_send_commands(call)
    ):
        return resource
    request, token = call.request, call.state.config.token
    own = {member.name: member.target for member in resource.spec.resources if member.target}

    def url(match: re.Match[str]) -> str:
        for policy in world.named(Policy, match[1], resource.namespace, match[2]):
            if policy.spec.target == own.get(policy.name):
                return f"{request.scheme}://{request.host}{signal_path(token, policy.uid)}"
        return match[0]

    outputs = {
        name: replace(output, value=output.value and LIVE.sub(url, output.value))
        for name, output in resource.spec.outputs.items()
    }
    return replace(resource, spec=replace(resource.spec, outputs=outputs))


def _key(token: str, policy: str) -> str:
    message = f"signal {policy}".encode(errors="replace")
    return hmac.digest(token.encode(), message, "sha256")[:20].hex()


async def signal(call: Call) -> Signalled:
    """As in Heat, the body is ignored, and a signal during a cooldown is dropped.

    Idempotency-Key and Tidelog-User are ignored too. With them, a caller could read another
    command's result, or impersonate a user in the log.
    """
    uid, key = call.request.match_info["uid"], call.request.match_info["key"]
    if not secrets_equal(key, _key(call.state.config.token, uid)):
        raise ApiError(
            HTTPStatus.FORBIDDEN, "this is not a policy's signal URL. The stack's outputs have it."
        )
    world = await call.state.world()
    policy = world.get(Policy, uid)
    if policy is None:
        raise ApiError(HTTPStatus.NOT_FOUND, "the policy of this signal URL has been deleted.")
    command = Execute(
        policy.ref,
        honor_cooldown=True,
        id=secrets.token_hex(16),
        who=f"a signal from {call.request.remote}",
        after=world.position,
    )
    try:
        answer = await send_command(call.state.backend.bus, command)
    except NoAnswer as error:
        raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
    if answer.failure == "fault":
        raise ApiError(HTTPStatus.INTERNAL_SERVER_ERROR, *(each.message for each in answer.errors))
    notes = [*(each.message for each in answer.errors), *(each.note for each in answer.results)]
    return Signalled("dropped" if answer.errors else "executed", "; ".join(notes))
