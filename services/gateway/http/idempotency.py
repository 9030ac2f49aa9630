"""Forwards a command to its service. With an Idempotency-Key, retries take effect only once."""

import re
import secrets
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import TypedDict
from urllib.parse import unquote

from msgspec.structs import replace

from tidelog.services.gateway.access.commands import send_as
from tidelog.services.gateway.api_types import Outcome, Result
from tidelog.services.gateway.http.errors import ApiError, BadRequest
from tidelog.services.gateway.http.request import Call
from tidelog.shared.model.log.answers import Answer, Remark
from tidelog.shared.model.log.commit import unseal
from tidelog.shared.model.log.inputs import Command
from tidelog.shared.model.world import World
from tidelog.shared.runtime.client import NoAnswer

KEY_PATTERN = r"[!-~]{1,128}"
_MAX_USER_LENGTH = 200
_FAILURES = {
    "refused": HTTPStatus.UNPROCESSABLE_ENTITY,
    "forbidden": HTTPStatus.FORBIDDEN,
    "gone": HTTPStatus.NOT_FOUND,
    "fault": HTTPStatus.INTERNAL_SERVER_ERROR,
}


class Sender(TypedDict):
    """The fields that every command has."""

    id: str
    who: str
    after: int
    claimed: bool


async def forward_command(
    call: Call, make: Callable[[World, Sender], Command | None], part: str = ""
) -> Answer:
    """Send the command that `make` builds from the current state, unless it returns None.

    `part` is appended to the idempotency key, for a request that sends several commands.
    """
    backend, headers = call.state.backend, call.request.headers
    key = headers.get("Idempotency-Key") or secrets.token_hex(16)
    if not re.fullmatch(KEY_PATTERN, key):
        raise BadRequest("an Idempotency-Key is 1 to 128 visible ASCII characters, such as a UUID.")
    key = call.caller.command_id(key + part)
    world = await call.state.world()
    # Check for a retry before resolving names, since the first attempt may have deleted them.
    if position := world.answered.get(key):
        first = unseal(position, await backend.log.read(position)).commit.answer
        return replace(first or Answer(), position=position)
    who, claimed = _author(call)
    command = make(world, Sender(id=key, who=who, after=world.position, claimed=claimed))
    if command is None:
        return Answer(position=world.position)
    try:
        return await send_as(call.state, call.caller, command)
    except NoAnswer as error:
        raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None


def _author(call: Call) -> tuple[str, bool]:
    """A command's `who` and `claimed`."""
    given = unquote(call.request.headers.get("Tidelog-User", ""))
    name = "".join(filter(str.isprintable, given))[:_MAX_USER_LENGTH]
    if not name:
        return call.caller.log_name(f"an API client at {call.request.remote}"), False
    if call.caller.token:
        return f"token {call.caller.token.name}, claiming to be {name}", False
    return name, True


def outcome(
    answer: Answer,
    format_message: Callable[[Remark], str] = lambda remark: remark.message,
    warnings: Sequence[str] = (),
) -> Outcome:
    """Turn a service's answer into the response, or raise if it has errors."""
    warnings = [*warnings, *map(format_message, answer.warnings)]
    if answer.errors:
        status = _FAILURES[answer.failure or "refused"]
        raise ApiError(status, *map(format_message, answer.errors), warnings=warnings)
    results = []
    for each in answer.results:
        result = Result(kind=each.resource.kind, name=each.resource.name, result=each.verb)
        if each.resource.namespace:
            result["namespace"] = each.resource.namespace
        if each.note:
            result["note"] = each.note
        results.append(result)
    return {"results": results, "warnings": warnings, "position": answer.position}
