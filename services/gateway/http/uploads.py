"""Reads manifests from a request's body."""

import asyncio
from http import HTTPStatus

from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.http.request import Call
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES
from tidelog.shared.dialects.reader import ManifestFile, Manifests, read_manifests
from tidelog.shared.model.base import Value
from tidelog.shared.model.config.stack import Stack

FILES = "application/vnd.tidelog.files+json"
"""The media type of `Files`. A body of any other type is read as one manifest file."""


class File(Value):
    name: str
    data: bytes


class Files(Value):
    files: tuple[File, ...]
    parameters: dict[str, str] = {}
    """Template parameters. They go in the body, not the query, because some are secret."""


MANIFESTS = {"application/yaml": dict, FILES: Files}
"""The `takes` of a route that calls `read_upload`."""


async def read_upload(call: Call, namespace: str | None, stack: str | None = None) -> Manifests:
    if call.request.content_type == FILES:
        upload = await call.json(Files, MAX_MESSAGE_BYTES)
    else:
        upload = Files((File("body", await call.body(MAX_MESSAGE_BYTES)),))
    world = await call.state.world()
    stacks = world.ownerless(Stack, "Stack", namespace or "default")
    manifests = await asyncio.to_thread(
        read_manifests,
        [ManifestFile(file.name, file.data) for file in upload.files],
        namespace=namespace,
        settings=world.settings,
        stack=stack,
        parameters=upload.parameters,
        exports={name: value for each in stacks for name, value in each.spec.exports.items()},
    )
    if manifests.errors:
        raise ApiError(
            HTTPStatus.UNPROCESSABLE_ENTITY, *manifests.errors, warnings=manifests.warnings
        )
    return manifests
