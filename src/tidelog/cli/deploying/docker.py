"""The user's own `docker` command, which has their builder, cache and logins."""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tidelog.cli.client import Json
from tidelog.cli.terminal import Failure
from tidelog.shared.dialects.compose.builds import Build

_STDERR = 2


def build(image: Build) -> str:
    """Returns the image's ID."""
    # An attestation has the time in it, so an unchanged build would get a new ID.
    variables = {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1", **image.secrets}
    with TemporaryDirectory() as folder:
        result = Path(folder, "id")
        words = ("build", f"--iidfile={result}", *image.options, image.context)
        run(*words, stdin=image.dockerfile_inline, variables=variables)
        return result.read_text().strip()


def run(*words: str, stdin: str = "", variables: Mapping[str, str] | None = None) -> None:
    """Its output goes to standard error, as standard output is for results."""
    try:
        done = subprocess.run(
            ["docker", *words],
            input=stdin.encode(),
            stdout=_STDERR,
            env={**os.environ, **(variables or {})},
            check=False,
        )
    except OSError as error:
        remedy = "Install it, or replace `build` with an `image` that is built already"
        raise Failure(f"cannot run docker: {error.strerror}. {remedy}") from None
    except ValueError:
        raise Failure("a value has a NUL character, which docker cannot take. Remove it") from None
    if done.returncode:
        raise Failure(f"`docker {words[0]}` failed, as shown above")


def _quietly(*words: str) -> bytes:
    with suppress(OSError, ValueError):
        return subprocess.run(["docker", *words], capture_output=True, check=False).stdout
    return b""


def inspect(kind: str, name: str) -> Json:
    """Empty if there is no such image or volume, or no Docker."""
    found: list[Json] = json.loads(_quietly(kind, "inspect", "--", name) or "[]")
    return found[0] if found else {}


def untag(name: str) -> None:
    _quietly("image", "rm", "--no-prune", "--", name)


def repository(image: str) -> str:
    return re.sub(r"(:[-.\w]+)?(@.*)?$", "", image, count=1)


def names_a_registry(image: str) -> bool:
    """False for `team/app`, which means Docker Hub: a push there could make the image public."""
    first, slash, _ = image.partition("/")
    return bool(slash) and ("." in first or ":" in first or first == "localhost")
