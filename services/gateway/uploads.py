"""Manifests that came in a request's body."""

import asyncio
from http import HTTPStatus

from tidelog.services.gateway.call import Call
from tidelog.services.gateway.problems import Problem
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES
from tidelog.shared.manifests import ManifestFile, Manifests, read_manifests
from tidelog.shared.model.base import Value

FILES = "application/vnd.tidelog.files+json"
"""A body of any other type is one manifest, as it is."""


class File(Value):
    name: str
    data: bytes


class Files(Value):
    files: tuple[File, ...]


MANIFESTS = {"application/yaml": str, FILES: Files}
"""What a route takes that calls `read_upload`."""


async def read_upload(call: Call, namespace: str | None) -> Manifests:
    if call.request.content_type == FILES:
        files = (await call.json(Files, MAX_MESSAGE_BYTES)).files
    else:
        files = (File("body", await call.body(MAX_MESSAGE_BYTES)),)
    settings = (await call.state.world()).settings
    manifests = await asyncio.to_thread(
        read_manifests,
        [ManifestFile(file.name, file.data) for file in files],
        namespace=namespace,
        settings=settings,
    )
    if manifests.errors:
        raise Problem(
            HTTPStatus.UNPROCESSABLE_ENTITY, *manifests.errors, warnings=manifests.warnings
        )
    return manifests
