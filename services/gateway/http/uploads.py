"""Manifests that came in a request's body."""

import asyncio
from http import HTTPStatus

from tidelog.services.gateway.http.errors import Problem
from tidelog.services.gateway.http.request import Call
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES
from tidelog.shared.dialects.reader import ManifestFile, Manifests, read_manifests
from tidelog.shared.model.base import Value
from tidelog.shared.model.config.stack import Stack

FILES = "application/vnd.tidelog.files+json"
"""A body of any other type is one manifest, as it is."""


class File(Value):
    name: str
    data: bytes


class Files(Value):
    files: tuple[File, ...]
    parameters: dict[str, str] = {}
    """A template's. They are not in the query, as some are secret."""


MANIFESTS = {"application/yaml": dict, FILES: Files}
"""What a route takes that calls `read_upload`."""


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
        raise Problem(
            HTTPStatus.UNPROCESSABLE_ENTITY, *manifests.errors, warnings=manifests.warnings
        )
    return manifests
