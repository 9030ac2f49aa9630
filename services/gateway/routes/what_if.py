"""`what-if`: simulates changed manifests on recorded history. The body is as for `apply`."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from http import HTTPStatus
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from tidelog.services.gateway.http.errors import ApiError, BadRequest
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.uploads import (
    FILES,
    MANIFESTS,
    File,
    Files,
    read_files,
    read_upload,
)
from tidelog.services.gateway.state import State
from tidelog.services.gateway.views.selection import Query
from tidelog.services.replay.simulation.results import Comparison, Update
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES
from tidelog.shared.dialects.reader import Manifests
from tidelog.shared.model.base import Target
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.kinds import find_kind

MAX_CONCURRENT = 2
_MOST_PROPOSALS = 26
_PROGRESS_SECONDS = 0.25


class ProposedFile(File):
    proposal: str = ""
    """To compare several proposals, the name of this file's. A file with none is in them all."""


class ProposedFiles(Files):
    files: tuple[ProposedFile, ...]


PROPOSALS = MANIFESTS | {FILES: ProposedFiles}


class WhatIfQuery(Query, frozen=True, kw_only=True):
    namespace: str | None = None
    stack: str = ""
    since: str = ""
    """By default, an hour before the end."""
    until: str = ""
    without: tuple[str, ...] = ()
    """KIND/NAME of a resource to leave out of the simulation."""
    pod_capacity: Annotated[float, Meta(ge=1e-9, le=1e30)] | None = None
    progress: bool = False
    """Answer in JSON lines: any number of `{"progress": 0.4}`, then `{"result": ...}`."""


async def what_if(call: Call, query: WhatIfQuery) -> Comparison | AsyncGenerator[Update, None]:
    updates = _updates(call, query, *await _read_proposals(call, query))
    if query.progress:
        return updates
    async with aclosing(updates):
        [result] = [update.result async for update in updates if update.result]
    return result


async def _read_proposals(call: Call, query: WhatIfQuery) -> tuple[Manifests, dict[str, range]]:
    """All the documents, and which of them each named proposal has."""
    if call.request.content_type != FILES:
        return await read_upload(call, query.namespace, query.stack), {}
    upload = await call.json(ProposedFiles, MAX_MESSAGE_BYTES)
    names = dict.fromkeys(file.proposal for file in upload.files if file.proposal)
    if not names:
        return await read_files(call, upload, query.namespace, query.stack), {}
    if len(names) > _MOST_PROPOSALS:
        raise BadRequest(f"at most {_MOST_PROPOSALS} proposals can be compared at once.")
    whole, ranges = Manifests(), {}
    for name in names:
        files = tuple(file for file in upload.files if file.proposal in {"", name})
        own = await read_files(call, replace(upload, files=files), query.namespace, query.stack)
        ranges[name] = range(len(whole.documents), len(whole.documents) + len(own.documents))
        whole.documents += own.documents
        whole.places += own.places
        whole.warnings += [line for line in own.warnings if line not in whole.warnings]
    return whole, ranges


def _parse_target(word: str, namespace: str) -> tuple[str, Target]:
    kind, _, name = word.partition("/")
    if not name:
        raise BadRequest(f"{word!r} is not KIND/NAME.")
    try:
        found = find_kind(kind)
    except ValueError as error:
        raise BadRequest(str(error)) from None
    return namespace if found.namespaced else "", Target(found.name, name)


async def _updates(
    call: Call, query: WhatIfQuery, manifests: Manifests, proposals: dict[str, range]
) -> AsyncGenerator[Update, None]:
    """Runs the simulation as a task, so that it can be cancelled between progress updates."""
    state, loop = call.state, asyncio.get_running_loop()
    if len(state.what_ifs) >= MAX_CONCURRENT:
        raise ApiError(
            HTTPStatus.TOO_MANY_REQUESTS,
            f"{MAX_CONCURRENT} what-ifs are running already, which is the limit. Try again later.",
        )
    progress_reports: list[float] = []
    work = loop.create_task(_simulate(state, query, manifests, proposals, progress_reports))
    deadline = loop.time() + state.what_if_seconds
    state.what_ifs.add(work)
    work.add_done_callback(state.what_ifs.discard)
    try:
        while not (await asyncio.wait([work], timeout=_PROGRESS_SECONDS))[0]:
            if (transport := call.request.transport) is None or transport.is_closing():
                raise BadRequest("the client disconnected.")
            if loop.time() > deadline:
                raise ApiError(
                    HTTPStatus.UNPROCESSABLE_ENTITY,
                    f"it was stopped at the time limit of {duration(state.what_if_seconds)}. "
                    "Ask about a shorter time, or run it on an export, where there is no limit.",
                )
            yield Update(progress_reports[-1] if progress_reports else 0)
        yield Update(result=work.result())
    finally:
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)


async def _simulate(
    state: State,
    query: WhatIfQuery,
    manifests: Manifests,
    proposals: dict[str, range],
    progress_reports: list[float],
) -> Comparison:
    from tidelog.services.replay.simulation import input_file, what_if_process  # noqa: PLC0415 - seldom needed

    since, until = (state.when(text) if text else None for text in (query.since, query.until))
    without = tuple(_parse_target(word, query.namespace or "default") for word in query.without)
    asked = what_if_process.WhatIfRequest(
        manifests.documents,
        since,
        until,
        without,
        query.pod_capacity,
        live=state.is_live("now"),
        proposals=proposals,
    )
    replies = what_if_process.answer(
        asked, state.backend, state.past, input_file.source_of(state.backend)
    )
    try:
        async with aclosing(replies):
            async for reply in replies:
                if result := reply.result:
                    return replace(result, warnings=[*manifests.warnings, *result.warnings])
                if reply.errors:
                    errors = map(manifests.locate, reply.errors)
                    raise ApiError(HTTPStatus.UNPROCESSABLE_ENTITY, *errors)
                progress_reports.append(reply.progress or 0)
    except what_if_process.NothingRecorded as error:
        raise BadRequest(f"{error}.") from None
    raise ApiError(
        HTTPStatus.INTERNAL_SERVER_ERROR,
        "the simulation ended with no result. It may have run out of memory; "
        "otherwise the gateway's own log has the details.",
    )
