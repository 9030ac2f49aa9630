"""Images that revisions have pinned: what a tag means, and keeping it until no revision needs it.

Each gets a tag of the agent's own. Without one, Docker deletes an image, or `docker image prune`
does, once a new build has taken its name.
"""

import asyncio
import base64
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import aiohttp
from aiodocker import DockerError
from msgspec.structs import replace

from tidelog.services.agent.docker import images
from tidelog.services.agent.docker.engine import UNREACHABLE, Engine, Json, ignore_status
from tidelog.services.agent.launch import LaunchSpec, StartBlocked
from tidelog.services.agent.store import PodStore
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.messages import image_lookup
from tidelog.shared.messages.image_lookup import Found, Lookup
from tidelog.shared.model.compute.pins import is_local_image
from tidelog.shared.model.compute.pod_template import Container
from tidelog.shared.model.log import codec
from tidelog.shared.rules.pinning import pinned_images_in_use
from tidelog.shared.runtime.runtime import Runtime

SWEEP_SECONDS = 600
_LOOKUP_SECONDS = image_lookup.ANSWER_SECONDS - 3
_NAME = re.compile(r"(?!.*\.\.)[\w\[][\w.:/\[\]-]*", re.ASCII)
_decode_lookup = codec.decoder(Lookup)


async def ensure_pinned(
    engine: Engine, store: PodStore, container: Container, launch: LaunchSpec
) -> Json:
    """The image that a container's tag is pinned to. It is pulled only if the host lacks it."""
    pinned = launch.pinned_image
    for name in (_own_tag(store, pinned), pinned):
        with ignore_status(404):
            return await _add_own_tag(
                engine, store, pinned, await engine.client.images.inspect(name)
            )
    # With containerd's image store, an image's ID is also its digest in a registry.
    remote = f"{images.repository(container.image)}@{pinned.rpartition('@')[2]}"
    try:
        image = await images.ensure(
            engine, replace(container, image=remote), launch, store.pulled_images
        )
    except StartBlocked as blocked:
        if not is_local_image(pinned):
            raise
        raise StartBlocked(
            f"the host lacks the local image {pinned[:19]}, to which {container.image} is pinned; "
            "load it there, or push it to a registry and apply again",
            blocked.waiting.reason,
        ) from None
    return await _add_own_tag(engine, store, pinned, image)


def _own_tag(store: PodStore, pinned: str) -> str:
    return f"{_own_repository(store)}:{pinned.rpartition(':')[2]}"


def _own_repository(store: PodStore) -> str:
    return f"localhost/tidelog-pinned-{store.identity}"


async def _add_own_tag(engine: Engine, store: PodStore, pinned: str, image: Json) -> Json:
    if (own := _own_tag(store, pinned)) not in (image.get("RepoTags") or ()):
        name, _, tag = own.rpartition(":")
        await engine.client.images.tag(image["Id"], name, tag=tag)
    return image


class PinnedImages:
    """Answers the gateway's lookups, and removes the agent's tags once nothing needs them."""

    def __init__(self, runtime: Runtime, engine: Engine, store: PodStore) -> None:
        self._runtime = runtime
        self._engine = engine
        self._store = store
        self._unused: set[str] = set()
        """As of the last sweep. An image is kept just before its revision is in the log, so only
        one that two sweeps in a row find unused can safely go."""

    async def run(self, host: str) -> None:
        async with self._runtime.backend.bus.serve(image_lookup.subject(host), self._answer):
            while True:
                await asyncio.sleep(SWEEP_SECONDS)
                if self._engine.available:
                    with suppress(Unavailable, DockerError, aiohttp.ClientError):
                        await self.sweep()

    async def sweep(self) -> None:
        await self._runtime.replica.catch_up()
        client, own = self._engine.client, _own_repository(self._store)
        listed = await client.images.list(filters={"reference": [own]})
        tags = {t for each in listed for t in each["RepoTags"] or () if t.startswith(f"{own}:")}
        if tags:
            tags -= {_own_tag(self._store, i) for i in pinned_images_in_use(self._runtime.world)}
        expired, self._unused = tags & self._unused, tags
        for tag in expired:
            if tag in self._unused:  # A lookup may have found it meanwhile.
                with ignore_status(404, 409):
                    await client.images.delete(tag)

    async def _answer(self, data: bytes) -> bytes:
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                found = await self.look_up(_decode_lookup(data))
        except TimeoutError:
            found = Found(problem=f"Docker or the registry took over {_LOOKUP_SECONDS}s. Try again")
        except (DockerError, aiohttp.ClientError) as error:
            found = Found(problem=f"Docker failed: {getattr(error, 'message', error)}")
        return codec.encode(found)

    async def look_up(self, lookup: Lookup) -> Found:
        """Resolve a tag: on the host for a local build, or else as imagePullPolicy says."""
        name, policy, engine = lookup.image, lookup.pull_policy, self._engine
        if not _NAME.fullmatch(name):
            return Found(problem="that is not the name of an image")
        present = None
        with ignore_status(404):
            present = await engine.client.images.inspect(name)
        if present and policy != "Always":
            pulled = await images.was_pulled(engine, name, present, self._store.pulled_images)
            if policy or not pulled:
                pinned = (pulled and images.digest_of(name, present)) or present["Id"]
                self._unused.discard(_own_tag(self._store, pinned))
                await _add_own_tag(engine, self._store, pinned, present)
                return Found(pinned, on_host=True)
        if policy == "Never":
            return Found(problem="it is not there, and may not be pulled. Build or load it there")
        found = await self._ask_registry(name, await self._read_secrets(lookup.pull_secrets))
        if not found.problem:
            return found
        if present:
            remedy = "To use the host's copy, set imagePullPolicy: IfNotPresent"
        else:
            remedy = "Check its name and credentials, push it, or build it on the host"
        return Found(problem=f"its registry did not give it ({found.problem}). {remedy}")

    async def _read_secrets(self, references: Sequence[str]) -> list[Mapping[str, bytes]]:
        secrets: list[Mapping[str, bytes]] = []
        for reference in references:
            with suppress(KeyError, Unavailable):
                secrets.append(await self._runtime.backend.vault.get(reference))
        return secrets

    async def _ask_registry(self, name: str, secrets: Sequence[Mapping[str, bytes]]) -> Found:
        """Only the manifest is read. If all credentials fail, report the first error."""
        full, problems = images.full_name(name), []
        query = self._engine.client._query_json  # noqa: SLF001 - aiodocker has no call for this
        async for login in images.logins(secrets, full):
            auth = base64.urlsafe_b64encode(json.dumps(login or {}).encode()).decode()
            try:
                answer = await query(f"distribution/{full}/json", headers={"X-Registry-Auth": auth})
            except DockerError as error:
                if error.status == UNREACHABLE:
                    raise
                problems.append(images.without_password(error.message, login))
            else:
                return Found(f"{images.repository(name)}@{answer['Descriptor']['digest']}")
        return Found(problem=" ".join(problems[0].split())[:300])
