"""Finding the programs that Tidelog runs, and fetching one that is missing or too old."""

import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import click

from tidelog.local.home.locks import exclusively
from tidelog.local.programs import apt

Version = tuple[int, ...]

# Where installers put a server, which is often not on a user's PATH.
_EXTRA_DIRECTORIES = ("/usr/local/sbin", "/usr/sbin", "/opt/homebrew/bin", "~/go/bin")


@dataclass(frozen=True)
class Program:
    name: str
    """The name of the executable, and of its Debian and Homebrew packages."""
    min_version: Version
    install_command: str
    """For a machine with neither apt nor Homebrew."""
    needs_libraries: bool = False
    """Whether it is dynamically linked, so that it must come from the machine's own release."""


# Older versions cannot sync each write, so a power cut could lose commits.
NATS_SERVER = Program(
    "nats-server", (2, 10, 27), "go install github.com/nats-io/nats-server/v2@latest"
)
HAPROXY = Program("haproxy", (2, 6), "sudo dnf install haproxy", needs_libraries=True)


def find_nats_server() -> Path:
    return find(NATS_SERVER)


def cache_path() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("TIDELOG_CACHE") or f"{cache}/tidelog").expanduser().resolve()


def find(program: Program) -> Path:
    """The installed program if it is new enough, or else a copy fetched into Tidelog's cache."""
    problem = f"{program.name} is not installed"
    for place in dict.fromkeys((*os.get_exec_path(), *_EXTRA_DIRECTORIES)):
        path = Path(os.path.expanduser(place), program.name).absolute()  # noqa: PTH111 - never raises
        version = _version(path)
        if version >= program.min_version:
            return path
        if version:
            problem = f"{path} is {_dotted(version)}, which is too old"
    unpacked = cache_path() / f"{program.name}-{platform.machine()}"
    path = unpacked / "usr/sbin" / program.name
    if _version(path) >= program.min_version:
        return path
    try:
        unpacked.parent.mkdir(parents=True, exist_ok=True)
        with exclusively(unpacked.parent):
            # Another process may have fetched it while we waited.
            if _version(path) < program.min_version:
                _fetch(program, unpacked, problem)
        if _version(path) >= program.min_version:
            return path
        reason = "the build does not run on this machine, or is too old"
    except (apt.FetchFailed, OSError) as error:
        reason = str(error)
    with_brew = sys.platform == "darwin" or shutil.which("brew")
    command = f"brew install {program.name}" if with_brew else program.install_command
    if program.needs_libraries and not with_brew and shutil.which("apt-get"):
        command = f"sudo apt-get install {program.name}"
    raise click.ClickException(
        f"{problem}, and Tidelog could not fetch it: {reason}\n"
        f"Install {_dotted(program.min_version)} or newer with:\n  {command}"
    )


def _fetch(program: Program, destination: Path, problem: str) -> None:
    if program.needs_libraries:
        click.echo(f"{problem}. Fetching this system's build into {destination}", err=True)
        apt.unpack_with_libraries(program.name, destination)
        return
    release, mirrors = apt.find_mirrors()
    click.echo(f"{problem}. Fetching {release.title}'s build into {destination}", err=True)
    apt.unpack(program.name, release, mirrors, destination)


def _version(path: Path) -> Version:
    """The program's version. If it does not run, an empty tuple, which sorts before any version."""
    try:
        output = subprocess.run([path, "-v"], capture_output=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ()
    found = re.search(rb"(\d+)\.(\d+)\.(\d+)", output)
    return tuple(map(int, found.groups())) if found else ()


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))
