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
    return await read_files(call, upload, namespace, stack)


async def read_files(
    call: Call, upload: Files, namespace: str | None, stack: str | None
) -> Manifests:
    world = await call.state.world()
    default = call.request.headers.get("Tidelog-Namespace") or call.caller.namespace
    into = namespace or default or "default"
    stacks = world.ownerless(Stack, "Stack", into) if call.caller.sees(into) else []
    manifests = await asyncio.to_thread(
        read_manifests,
        [ManifestFile(file.name, file.data) for file in upload.files],
        namespace=namespace,
        default_namespace=default,
        settings=world.settings,
        stack=stack,
        parameters=upload.parameters,
        exports={name: value for each in stacks for name, value in each.spec.exports.items()},
    )
    if manifests.errors:
        raise ApiError(
            HTTPStatus.UNPROCESSABLE_ENTITY, *manifests.errors, warnings=manifests.warnings
        )
    # Checked here too, so that `delete` does not even say whether they exist.
    for document in manifests.documents:
        if document.namespace:
            call.caller.require_namespace(document.namespace)
    return manifests
