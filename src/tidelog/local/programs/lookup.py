"""Finding the programs that Tidelog runs, and fetching one that is missing or too old."""

import os
import platform
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tidelog.local.home.locks import exclusively
from tidelog.local.programs import apt

Version = tuple[int, ...]

# Where installers put a server, which is often not on a user's PATH.
_EXTRA_DIRECTORIES = ("/usr/local/sbin", "/usr/sbin", "/opt/homebrew/bin", "~/go/bin")
_REFETCH_SECONDS = 24 * 3600
_INSTALLERS = ("apt-get install", "dnf install", "zypper install", "pacman -S", "apk add")
_UBUNTU_WITH_OLD_HAPROXY = ("focal", "jammy")


@dataclass(frozen=True)
class Program:
    name: str
    """The name of the executable, and of its Debian and Homebrew packages."""
    min_version: Version
    needs_libraries: bool = False
    """Whether it is dynamically linked, so that it must come from the machine's own release."""
    fixed_in: tuple[Version, ...] = ()
    """The first version of each series, oldest first, that has no known security flaw."""

    def is_current(self, version: Version) -> bool:
        oldest = self.fixed_in[0] if self.fixed_in else self.min_version
        in_series = (fixed for fixed in self.fixed_in if fixed[:2] == version[:2])
        return version >= next(in_series, oldest)


# Before 2.10.27 it cannot sync each write, so a power cut could lose commits. Before the fixes for
# CVE-2026-27889, anyone who reaches its WebSocket port can crash it.
NATS_SERVER = Program("nats-server", (2, 10, 27), fixed_in=((2, 11, 15), (2, 12, 6)))
ANY_NATS_SERVER = Program(NATS_SERVER.name, NATS_SERVER.min_version)
HAPROXY = Program("haproxy", (2, 6), needs_libraries=True)


def find_nats_server() -> Path:
    return find(NATS_SERVER)


def find_nats_version(version: Version) -> Path | None:
    """Exactly that nats-server, if it is installed or is the one that apt can fetch."""

    def installed() -> Path | None:
        return next((path for path in _places(NATS_SERVER) if version_of(path) == version), None)

    if path := installed():
        return path
    program = NATS_SERVER if NATS_SERVER.is_current(version) else ANY_NATS_SERVER
    with suppress(apt.FetchFailed, OSError):
        _refresh(program, f"nats-server {dotted(version)} is not installed", optional=False)
    return installed()


def cache_path() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("TIDELOG_CACHE") or f"{cache}/tidelog").expanduser().resolve()


def missing(*programs: Program) -> dict[Program, str]:
    """The programs that can be neither found nor fetched, each with why and what to do."""
    problems = {}
    for program in programs:
        try:
            find(program)
        except click.ClickException as error:
            problems[program] = error.message
    return problems


def find(program: Program) -> Path:
    """A current build, installed or fetched into the cache. Failing that, an old but usable one."""
    cached = _cached(program)
    found: dict[Path, Version] = {}
    for path in _places(program):
        found[path] = version_of(path)
        if program.is_current(found[path]):
            return path
    best = max(found, key=found.__getitem__)
    is_usable = found[best] >= program.min_version
    problem = f"{program.name} is not installed"
    if found[best]:
        problem = f"{best} is {dotted(found[best])}, which is {'old' if is_usable else 'too old'}"
    try:
        _refresh(program, problem, optional=is_usable)
        reason = "its build does not run on this machine"
    except (apt.FetchFailed, OSError) as error:
        reason = str(error)
    if (fetched := version_of(cached)) >= program.min_version and fetched > found[best]:
        return cached
    if is_usable:
        return best
    if fetched:
        reason = f"the newest build that apt has is {dotted(fetched)}"
    raise click.ClickException(
        f"{problem}, and Tidelog could not fetch a build: {reason}.\n"
        f"Install {dotted(program.min_version)} or newer with:\n"
        f"  {install_advice(program, packaged=not (fetched or found[best]))}"
    )


def install_advice(program: Program, *, packaged: bool = False) -> str:
    """What to run. `packaged` says that the system's own package may be new enough."""
    if sys.platform == "darwin" or shutil.which("brew"):
        return f"brew install {program.name}"
    if program.name == NATS_SERVER.name:
        return (
            "go install github.com/nats-io/nats-server/v2@latest"
            "   # or put a release from https://nats.io/download on the PATH"
        )
    if apt.system().get("UBUNTU_CODENAME") in _UBUNTU_WITH_OLD_HAPROXY:
        return "sudo add-apt-repository ppa:vbernat/haproxy-2.8 && sudo apt-get install haproxy"
    for installer in _INSTALLERS if packaged else ():
        if shutil.which(installer.split()[0]):
            return f"sudo {installer} {program.name}"
    return "make TARGET=linux-glibc install-bin   # in a release from https://www.haproxy.org"


def _unpacked(program: Program) -> Path:
    suffix = "-current" if program.fixed_in else ""
    return cache_path() / f"{program.name}-{platform.machine()}{suffix}"


def _cached(program: Program) -> Path:
    return _unpacked(program) / "usr/sbin" / program.name


def _places(program: Program) -> list[Path]:
    """Where the program may be, in order of preference."""
    folders = (*os.get_exec_path(), *_EXTRA_DIRECTORIES)
    installed = (Path(os.path.expanduser(f), program.name).absolute() for f in folders)  # noqa: PTH111
    fetched = (_cached(replace(program, fixed_in=())), _cached(program))
    return list(dict.fromkeys((*installed, *fetched)))


def _refresh(program: Program, problem: str, *, optional: bool) -> None:
    """Fetch into the cache. An attempt that cannot help is repeated only once a day."""
    unpacked = _unpacked(program)
    tried = Path(f"{unpacked}.tried")
    unpacked.parent.mkdir(parents=True, exist_ok=True)
    with exclusively(unpacked.parent):
        # Another process may have fetched it while we waited.
        version = version_of(_cached(program))
        tried_today = tried.exists() and abs(time.time() - tried.stat().st_mtime) < _REFETCH_SECONDS
        if program.is_current(version) or (tried_today and (version or optional)):
            return
        try:
            _fetch(program, problem, optional=optional)
        except (apt.FetchFailed, OSError):
            tried.touch()
            raise
        tried.touch()  # Not before: an attempt that was interrupted does not count.


def _fetch(program: Program, problem: str, *, optional: bool) -> None:
    unpacked, cached = _unpacked(program), _cached(program)
    if program.needs_libraries:
        apt.require()
        click.echo(f"{problem}. Fetching this system's build into {unpacked}", err=True)
        apt.unpack_with_libraries(program.name, unpacked)
        return
    release, mirrors = apt.find_mirrors()
    click.echo(f"{problem}. Fetching a build into {unpacked}", err=True)
    if release == apt.DEBIAN and program.fixed_in:
        with suppress(apt.FetchFailed):
            _replace_if_newer(cached, apt.NEXT_DEBIAN, mirrors)
    if release != apt.DEBIAN or (not optional and version_of(cached) < program.min_version):
        _replace_if_newer(cached, release, mirrors)


def _replace_if_newer(cached: Path, release: apt.Release, mirrors: list[str]) -> None:
    """One rename replaces it, so that others can keep running and starting it meanwhile."""
    with TemporaryDirectory(dir=cache_path(), prefix="fetching-") as scratch:
        apt.unpack(cached.name, release, mirrors, Path(scratch, "root"))
        fetched = Path(scratch, "root/usr/sbin", cached.name)
        if version_of(fetched) > version_of(cached):
            with fetched.open("rb") as file:
                os.fsync(file)
            cached.parent.mkdir(parents=True, exist_ok=True)
            fetched.replace(cached)


def version_of(path: Path) -> Version:
    """The program's version. If it does not run, an empty tuple, which sorts before any version."""
    try:
        output = subprocess.run([path, "-v"], capture_output=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ()
    return parse_version(output)


def parse_version(text: bytes) -> Version:
    found = re.search(rb"(\d+)\.(\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found else ()


def dotted(version: Version) -> str:
    return ".".join(map(str, version))
