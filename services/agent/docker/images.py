"""Getting an image, with the pod's registry credentials or the user's own."""

import asyncio
import base64
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from aiodocker import DockerError

from tidelog.services.agent.docker.engine import AWAY, Engine, Json, unless
from tidelog.services.agent.launch import Blocked, Launch
from tidelog.shared.model.compute.pod_template import Container

HUB = "docker.io"
_HUB_SERVER = "https://index.docker.io/v1/"
_HUB_NAMES = {"index.docker.io", "registry-1.docker.io"}
_HELPER_SECONDS = 30
_MALFORMED = (ValueError, TypeError, AttributeError, KeyError)

Login = dict[str, str]


async def obtain(engine: Engine, container: Container, launch: Launch) -> Json:
    """Pull it if its policy says so, and describe it."""
    image, policy = container.image, container.image_pull_policy
    if ".." in image:
        raise Blocked(f"{image} is not the name of an image", "InvalidImageName")
    present = None
    with unless(404):
        present = await engine.client.images.inspect(image)
    if present and not wants_pull(container, was_pulled=bool(present.get("RepoDigests"))):
        return present
    if policy == "Never":
        problem = f"the host has no image {image}, and imagePullPolicy is Never; build or load it"
        raise Blocked(problem, "ErrImageNeverPull")
    try:
        await _pull(engine, full_name(image), launch)
    except Blocked:
        if policy or not present:
            raise
    return await engine.client.images.inspect(image)


def wants_pull(container: Container, *, was_pulled: bool) -> bool:
    """Of an image that is here already. One that was built here is not swapped for a namesake."""
    if container.image_pull_policy:
        return container.image_pull_policy == "Always"
    name = container.image.rpartition("/")[2]
    return was_pulled and (":" not in name or name.endswith(":latest"))


def full_name(image: str) -> str:
    first, slash, _ = image.partition("/")
    if slash and ("." in first or ":" in first or first == "localhost"):
        return image
    return f"{HUB}/{image}" if slash else f"{HUB}/library/{image}"


async def _pull(engine: Engine, image: str, launch: Launch) -> None:
    """Try each login in turn, and report what the first was told."""
    logins = [login for secret in launch.logins for login in _in_secret(secret, image)]
    problems = []
    for given in (*logins, None):
        login = given or await _users_own(image)
        try:
            async for _ in engine.client.images.pull(image, auth=login, stream=True):
                pass
        except DockerError as error:
            if error.status == AWAY:
                raise
            password = (login or {}).get("password")
            problems.append(error.message.replace(password, "***") if password else error.message)
        else:
            return
    raise Blocked(f"cannot pull {image}: {launch.redact(problems[0])[:500]}", "ErrImagePull")


def _in_secret(secret: Mapping[str, bytes], image: str) -> Iterator[Login]:
    with suppress(*_MALFORMED):
        yield from logins_for(json.loads(secret[".dockerconfigjson"])["auths"], image)
    with suppress(*_MALFORMED):
        yield from logins_for(json.loads(secret[".dockercfg"]), image)


def logins_for(auths: Json, image: str) -> Iterator[Login]:
    """From the `auths` of a Docker configuration. A login goes only to its own registry."""
    for server, known in auths.items():
        host, _, path = server.split("://")[-1].strip("/").partition("/")
        parts = (HUB if host in _HUB_NAMES else host, "" if path in {"v1", "v2"} else path)
        if not _in_hub_terms(image).startswith("/".join(filter(None, parts)) + "/"):
            continue
        if known.get("identitytoken"):
            yield {"identitytoken": known["identitytoken"]}
        elif known.get("auth"):
            username, _, password = base64.b64decode(known["auth"]).decode().partition(":")
            yield {"username": username, "password": password}
        elif known.get("username"):
            yield {"username": known["username"], "password": str(known["password"])}


def _in_hub_terms(image: str) -> str:
    host, _, rest = image.partition("/")
    return f"{HUB}/{rest}" if host in _HUB_NAMES else image


async def _users_own(image: str) -> Login | None:
    """What `docker login` stored."""
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    registry = _in_hub_terms(image).partition("/")[0]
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
