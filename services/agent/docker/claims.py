"""Claims as Docker volumes.

The sandbox does not mount them, so Docker seeds an empty one from the image of the app itself.
"""

import io
import json
import tarfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import PurePosixPath

import aiohttp
from aiodocker import DockerError

from tidelog.services.agent.claims import unique_name
from tidelog.services.agent.docker import pause
from tidelog.services.agent.docker.engine import Engine, Json, ignore_status
from tidelog.services.agent.docker.names import AGENT_LABEL, Names
from tidelog.services.agent.docker.pause import archive, entry
from tidelog.services.agent.launch import StartBlocked, safe_relative_path
from tidelog.services.agent.store import Attempt
from tidelog.shared.model.compute.volumes import VolumeMount
from tidelog.shared.model.storage.claim import Claim

CLAIM_LABEL = "io.tidelog.claim"
"""On a volume that Tidelog created, the uid of its claim."""

_DATA = PurePosixPath("/data")
_GROUP_WRITABLE = 0o2070


class DockerVolumes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def location(self, claim: Claim) -> str:
        return claim.spec.volume_name or f"tidelog_{unique_name(claim)}"

    async def provision(self, claim: Claim) -> None:
        engine, name = self._engine, self.location(claim)
        with _as_os_error():
            # If the volume exists, this changes nothing, not even its labels.
            await engine.volumes.create({"Name": name, "Labels": {CLAIM_LABEL: claim.uid}})
            if await self._was_created_for(claim):
                # Any user may write, unless seeding gives it the owner and mode of the image.
                await pause.ensure(engine)
                async with _helper_container(
                    engine, f"tidelog_claim_{claim.uid}", name, {}
                ) as helper:
                    await _put(engine, helper, entry(f"{_DATA}/", 0o777))

    async def remove(self, claim: Claim) -> bool:
        with _as_os_error():
            await self._engine.delete(f"tidelog_claim_{claim.uid}")
            if not await self._was_created_for(claim):
                return False
            await (await self._engine.volumes.get(self.location(claim))).delete()
        return True

    async def _was_created_for(self, claim: Claim) -> bool:
        volume = await _inspect(self._engine, self.location(claim))
        return volume is not None and (volume["Labels"] or {}).get(CLAIM_LABEL) == claim.uid


async def prepare(
    engine: Engine, attempt: Attempt, names: Names, mount: VolumeMount, volume: str
) -> None:
    """Check that a claim's volume is safe to mount, and create the mount's subPath."""
    if await _inspect(engine, volume) is None:
        # Docker would create an empty one, and a database would start as if it were new.
        problem = f"the Docker volume {volume} is gone; restore it, or delete its claim"
        raise StartBlocked(problem, "FailedMount")
    if writer := await _foreign_writer(engine, names, volume):
        problem = f"the container {writer} writes to the Docker volume {volume}; stop it first"
        raise StartBlocked(problem, "FailedMount")
    context, inner = attempt.pod_dir.spec.security_context, safe_relative_path(mount.sub_path)
    group = context.fs_group if context and not mount.read_only else None
    if group is None and not inner.parts:
        return
    # fsGroup applies on top of what the image seeds, so the app's image has to open the volume.
    image, path = (
        (pause.IMAGE, _DATA)
        if inner.parts
        else (attempt.container.image, PurePosixPath(mount.mount_path))
    )
    name = f"{names.container(attempt)}_claim"
    async with _helper_container(engine, name, volume, names.labels, image, path) as helper:
        if group is not None:
            await _give_to_group(engine, helper, path, group)
        for part in inner.parts:
            found = await engine.stat(helper, str(path := path / part))
            if found is None:
                mode = 0o777 if group is None else 0o2777
                await _put(engine, helper, entry(f"{path}/", mode, group or 0))
            elif found["linkTarget"]:
                raise StartBlocked(f"the subPath {inner} of {mount.name} is a link", "FailedMount")


async def _foreign_writer(engine: Engine, names: Names, volume: str) -> str:
    """The name of a running container that is not this agent's, and can write to the volume."""
    for container in await engine.client.containers.list(filters=json.dumps({"volume": [volume]})):
        writes = any(each.get("Name") == volume and each["RW"] for each in container["Mounts"])
        if writes and (container["Labels"] or {}).get(AGENT_LABEL) != names.agent:
            return str(container["Names"][0]).lstrip("/")
    return ""


async def _give_to_group(engine: Engine, helper: str, path: PurePosixPath, group: int) -> None:
    """Change the group of the volume's top directory. Only its archive says who owns it."""
    query = engine.client._query  # noqa: SLF001 - aiodocker would read the whole archive
    async with query(f"containers/{helper}/archive", params={"path": str(path)}) as response:
        header = await response.content.readexactly(3 * tarfile.BLOCKSIZE)
        response.close()
    with tarfile.open(fileobj=io.BytesIO(header), mode="r|") as tar:
        top = next(iter(tar))
    if top.gid != group or top.mode & _GROUP_WRITABLE != _GROUP_WRITABLE:
        changed = entry(f"{path}/", top.mode | _GROUP_WRITABLE, group)
        changed.uid = top.uid
        await _put(engine, helper, changed)


@asynccontextmanager
async def _helper_container(
    engine: Engine,
    name: str,
    volume: str,
    labels: dict[str, str],
    image: str = pause.IMAGE,
    path: PurePosixPath = _DATA,
) -> AsyncIterator[str]:
    """A container that is never started, through which the API reaches the volume's files."""
    mounts = [{"Type": "volume", "Source": volume, "Target": str(path)}]
    config: Json = {
        "Image": image,
        "Entrypoint": ["none"],
        "Labels": labels,
        "HostConfig": {"Mounts": mounts},
    }
    with ignore_status(409):
        await engine.client.containers.create(config, name=name)
    try:
        yield name
    finally:
        await engine.delete(name)


async def _put(engine: Engine, helper: str, directory: tarfile.TarInfo) -> None:
    directory.name = directory.name.lstrip("/")
    container = engine.client.containers.container(helper)
    await container.put_archive("/", archive([(directory, b"")]))  # type: ignore[no-untyped-call]


async def _inspect(engine: Engine, name: str) -> Json | None:
    with ignore_status(404):
        return dict(await (await engine.volumes.get(name)).show())
    return None


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except DockerError as error:
        raise OSError(error.message) from None
    except (aiohttp.ClientError, StartBlocked) as error:
        raise OSError(str(error)) from None
