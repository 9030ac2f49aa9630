"""Pulling images: imagePullPolicy, imagePullSecrets, and the user's `docker login`."""

import asyncio
import base64
import hashlib
import json
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from aiodocker import DockerError

from tidelog.services.agent.docker.engine import UNREACHABLE, Engine, Json, ignore_status
from tidelog.services.agent.launch import LaunchSpec, StartBlocked
from tidelog.shared.model.compute.pod_template import Container

HUB = "docker.io"
_HUB_SERVER = "https://index.docker.io/v1/"
_HUB_NAMES = {"index.docker.io", "registry-1.docker.io"}
_HELPER_SECONDS = 30
_MALFORMED = (ValueError, TypeError, AttributeError, KeyError)

Login = dict[str, str]


async def ensure(engine: Engine, container: Container, launch: LaunchSpec, pulled: Path) -> Json:
    """Pull the image if imagePullPolicy requires it. Returns its `docker inspect` data.

    `pulled` is the directory in which the agent notes what it has pulled.
    """
    image, policy = container.image, container.image_pull_policy
    if ".." in image:
        raise StartBlocked(f"{image} is not the name of an image", "InvalidImageName")
    present = None
    with ignore_status(404):
        present = await engine.client.images.inspect(image)
    if present:
        from_registry = await was_pulled(engine, image, present, pulled)
        if not wants_pull(container, was_pulled=from_registry):
            return present
    if policy == "Never":
        problem = f"the host has no image {image}, and imagePullPolicy is Never; build or load it"
        raise StartBlocked(problem, "ErrImageNeverPull")
    try:
        await _pull(engine, full_name(image), launch)
    except StartBlocked:
        if policy or not present:
            raise
        return present
    present = await engine.client.images.inspect(image)
    with suppress(OSError):
        pulled.mkdir(exist_ok=True)  # noqa: ASYNC240
        _note(pulled, image, present).touch()
    return present


async def was_pulled(engine: Engine, image: str, found: Json, pulled: Path) -> bool:
    """Whether it came from the registry that `image` names, and is not a local build."""
    return _note(pulled, image, found).exists() or (
        has_digest_of(image, found) and await engine.digests_only_from_registries()
    )


def _note(pulled: Path, image: str, found: Json) -> Path:
    return pulled / hashlib.sha256(f"{full_name(image)} {found['Id']}".encode()).hexdigest()


def has_digest_of(image: str, found: Json) -> bool:
    """Whether it has a digest in the repository that `image` names. `docker tag` gives it none."""
    return bool(digest_of(image, found))


def digest_of(image: str, found: Json) -> str:
    """`REPOSITORY@sha256:...`, or nothing if it has no digest in that repository."""
    name = repository(image)
    known = (each.partition("@") for each in found.get("RepoDigests") or ())
    return min((f"{name}@{d}" for n, _, d in known if full_name(n) == full_name(name)), default="")


def repository(image: str) -> str:
    """The name without its tag or digest."""
    folder, slash, name = image.partition("@")[0].rpartition("/")
    return folder + slash + name.partition(":")[0]


def wants_pull(container: Container, *, was_pulled: bool) -> bool:
    """Whether to pull an image that is already present.

    By default, one that was built locally is never replaced by a registry's image of that name.
    """
    if container.image_pull_policy:
        return container.image_pull_policy == "Always"
    name = container.image.rpartition("/")[2]
    return was_pulled and (":" not in name or name.endswith(":latest"))


def full_name(image: str) -> str:
    first, slash, _ = image.partition("/")
    if slash and ("." in first or ":" in first or first == "localhost"):
        return image
    return f"{HUB}/{image}" if slash else f"{HUB}/library/{image}"


async def _pull(engine: Engine, image: str, launch: LaunchSpec) -> None:
    """Try each of the credentials in turn. If all fail, report the first error."""
    problems = []
    async for login in logins(launch.pull_secrets, image):
        try:
            async for _ in engine.client.images.pull(image, auth=login, stream=True):
                pass
        except DockerError as error:
            if error.status == UNREACHABLE:
                raise
            problems.append(without_password(error.message, login))
        else:
            return
    raise StartBlocked(f"cannot pull {image}: {launch.redact(problems[0])[:500]}", "ErrImagePull")


async def logins(secrets: Iterable[Mapping[str, bytes]], image: str) -> AsyncIterator[Login | None]:
    """The credentials to try: those of the imagePullSecrets, then the user's, if any."""
    for secret in secrets:
        for login in _in_secret(secret, image):
            yield login
    yield await _docker_login(image)


def without_password(message: str, login: Login | None) -> str:
    password = (login or {}).get("password")
    return message.replace(password, "***") if password else message


def _in_secret(secret: Mapping[str, bytes], image: str) -> Iterator[Login]:
    with suppress(*_MALFORMED):
        yield from logins_for(json.loads(secret[".dockerconfigjson"])["auths"], image)
    with suppress(*_MALFORMED):
        yield from logins_for(json.loads(secret[".dockercfg"]), image)


def logins_for(auths: Json, image: str) -> Iterator[Login]:
    """The credentials in a Docker configuration's `auths` that are for this image's registry."""
    for server, known in auths.items():
        host, _, path = server.split("://")[-1].strip("/").partition("/")
        prefix = HUB if host in _HUB_NAMES else host
        if path not in {"", "v1", "v2"}:
            prefix += f"/{path}"
        if not _normalize_hub(image).startswith(f"{prefix}/"):
            continue
        if known.get("identitytoken"):
            yield {"identitytoken": known["identitytoken"]}
        elif known.get("auth"):
            username, _, password = base64.b64decode(known["auth"]).decode().partition(":")
            yield {"username": username, "password": password}
        elif known.get("username"):
            yield {"username": known["username"], "password": str(known["password"])}


def _normalize_hub(image: str) -> str:
    host, _, rest = image.partition("/")
    return f"{HUB}/{rest}" if host in _HUB_NAMES else image


async def _docker_login(image: str) -> Login | None:
    """What `docker login` stored."""
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    registry = _normalize_hub(image).partition("/")[0]
    server = _HUB_SERVER if registry == HUB else registry
    with suppress(OSError, *_MALFORMED):
        config = json.loads((folder / "config.json").read_bytes())
        if helper := config.get("credHelpers", {}).get(server) or config.get("credsStore"):
            with suppress(OSError, *_MALFORMED):
                return await _ask_helper(helper, server)
        return next(logins_for(config["auths"], image), None)
    return None


async def _ask_helper(helper: str, server: str) -> Login:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        f"docker-credential-{helper}", "get", stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        async with asyncio.timeout(_HELPER_SECONDS):
            answer = json.loads((await process.communicate(server.encode()))[0])
    finally:
        if process.returncode is None:
            process.kill()
    if answer["Username"] == "<token>":
        return {"identitytoken": answer["Secret"]}
    return {"username": answer["Username"], "password": answer["Secret"]}
