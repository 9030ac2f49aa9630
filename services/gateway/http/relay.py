"""Passing a command on, so that however often a client repeats it, it takes effect once."""

import re
import secrets
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import TypedDict
from urllib.parse import unquote

from msgspec.structs import replace

from tidelog.services.gateway.api_types import Outcome, Result
from tidelog.services.gateway.http.errors import BadRequest, Problem
from tidelog.services.gateway.http.request import Call
from tidelog.shared.model.log.answers import Answer, Remark
from tidelog.shared.model.log.commit import unseal
from tidelog.shared.model.log.inputs import Command
from tidelog.shared.model.world import World
from tidelog.shared.runtime.client import NoAnswer, send_command

KEY_PATTERN = r"[!-~]{1,128}"
_WHO_LENGTH = 200
_FAILURES = {
    "refused": HTTPStatus.UNPROCESSABLE_ENTITY,
    "gone": HTTPStatus.NOT_FOUND,
    "fault": HTTPStatus.INTERNAL_SERVER_ERROR,
}


class Sender(TypedDict):
    """The fields that every command has."""

    id: str
    who: str
    after: int


async def relay(
    call: Call, make: Callable[[World, Sender], Command | None], part: str = ""
) -> Answer:
    """`make` resolves names on a current world. It gives None if there is nothing to do.

    `part` tells apart the commands of a request that has several.
    """
    backend, headers = call.state.backend, call.request.headers
    key = headers.get("Idempotency-Key") or secrets.token_hex(16)
    if not re.fullmatch(KEY_PATTERN, key):
        raise BadRequest("an Idempotency-Key is 1 to 128 visible ASCII characters, such as a UUID.")
    key += part
    who = "".join(filter(str.isprintable, unquote(headers.get("Tidelog-User", ""))))
    world = await call.state.world()
    # Before any name is resolved: the first attempt may be why that name is gone.
    if position := world.answered.get(key):
        first = unseal(position, await backend.log.read(position)).commit.answer
        return replace(first or Answer(), position=position)
    who = who[:_WHO_LENGTH] or f"an API client at {call.request.remote}"
    command = make(world, Sender(id=key, who=who, after=world.position))
    if command is None:
        return Answer(position=world.position)
    try:
        return await send_command(backend.bus, command)
    except NoAnswer as error:
        raise Problem(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None


def outcome(
    answer: Answer,
    word: Callable[[Remark], str] = lambda remark: remark.message,
    warnings: Sequence[str] = (),
) -> Outcome:
    """What every command's route returns."""
    warnings = [*warnings, *map(word, answer.warnings)]
    if answer.errors:
        status = _FAILURES[answer.failure or "refused"]
        raise Problem(status, *map(word, answer.errors), warnings=warnings)
    results = []
    for each in answer.results:
        result = Result(kind=each.resource.kind, name=each.resource.name, result=each.verb)
        if each.resource.namespace:
            result["namespace"] = each.resource.namespace
        if each.note:
            result["note"] = each.note
        results.append(result)
    return {"results": results, "warnings": warnings, "position": answer.position}
