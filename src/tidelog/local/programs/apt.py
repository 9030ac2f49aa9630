"""Unpacking a distribution's package into a folder, with no root and no change to the system.

apt does the work, and checks the signatures. It keeps the machine's own settings, such as a proxy,
but is given sources, lists and a cache of its own.
"""

import os
import platform
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

MIRROR_SETTING = "TIDELOG_DEBIAN_MIRROR"

_TIMEOUT_SECONDS = 600
_LIBRARIES = "root/**/lib*.so.*"
_CONFIGURATION = """
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Default-Release;
APT::Get::AllowUnauthenticated "false";
Acquire::http::Timeout "15";
Acquire::Retries "1";
Acquire::AllowInsecureRepositories "false";
"""


class FetchFailed(Exception):
    pass


@dataclass(frozen=True)
class Release:
    title: str
    suite: str
    components: str
    keyring: Path


_KEYRINGS = Path("/usr/share/keyrings")
DEBIAN = Release("Debian 13", "trixie", "main", _KEYRINGS / "debian-archive-keyring.gpg")
# Debian 13's nats-server has known flaws. The next release's needs only glibc 2.34.
NEXT_DEBIAN = Release("Debian 14", "forky", "main", DEBIAN.keyring)
# An Ubuntu machine knows neither a Debian mirror nor Debian's keys, but its own mirror has
# Debian's packages, rebuilt.
UBUNTU = Release("Ubuntu 26.04", "resolute", "universe", _KEYRINGS / "ubuntu-archive-keyring.gpg")


def find_mirrors() -> tuple[Release, list[str]]:
    """The release to fetch from, and the mirrors that may have it."""
    require()
    if mirror := os.environ.get(MIRROR_SETTING, "").strip():
        return DEBIAN, [mirror]
    targets = _run(
        "apt-get", "indextargets", "--no-release-info",
        "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)",
    )  # fmt: skip
    return choose_mirrors(system(), targets)


def system() -> dict[str, str]:
    try:
        return platform.freedesktop_os_release()
    except OSError:
        return {}


def choose_mirrors(system: dict[str, str], targets: str) -> tuple[Release, list[str]]:
    """Pick the apt sources that serve the distribution itself, and not third-party packages."""
    if "UBUNTU_CODENAME" in system:
        release, suites = UBUNTU, [system["UBUNTU_CODENAME"]]
    else:
        codename = system.get("DEBIAN_CODENAME") or system.get("VERSION_CODENAME", "")
        release, suites = DEBIAN, [codename, "oldstable", "stable", "testing", "unstable", "sid"]
    sources = [line.split() for line in targets.splitlines()]
    mirrors = [source[0] for suite in suites for source in sources if source[1:] == [suite, "main"]]
    if not mirrors:
        raise FetchFailed(f"apt names no mirror of the system, and {MIRROR_SETTING} is not set")
    return release, list(dict.fromkeys(mirrors))


def unpack(package: str, release: Release, mirrors: list[str], destination: Path) -> None:
    """Unpack a package from the first mirror that has it. The destination appears atomically."""
    if not release.keyring.exists():
        raise FetchFailed(f"{release.keyring} is missing, so no signature can be checked")
    failures = []
    for mirror in mirrors:
        try:
            return _unpack(package, release, mirror, destination)
        except FetchFailed as failure:
            failures.append(failure)
    raise failures[0]


def _unpack(package: str, release: Release, mirror: str, destination: Path) -> None:
    with TemporaryDirectory(dir=destination.parent, prefix="fetching-") as scratch:
        work = Path(scratch)
        (work / "lists/partial").mkdir(parents=True)
        (work / "empty").mkdir()
        (work / "status").touch()
        (work / "apt.conf").write_text(_CONFIGURATION)
        (work / "sources.list").write_text(
            f"deb [signed-by={release.keyring} target=Packages] "
            f"{mirror} {release.suite} {release.components}\n"
        )
        places = {
            "Etc::SourceList": "sources.list",
            "Etc::SourceParts": "empty",
            "Etc::Preferences": "status",
            "Etc::PreferencesParts": "empty",
            "State::Lists": "lists",
            "State::status": "status",
            "Cache": ".",
        }
        apt = ["apt-get", "-qq", "-c", str(work / "apt.conf")]
        apt += [f"-oDir::{setting}={work / name}" for setting, name in places.items()]
        _run(*apt, "-oAPT::Update::Error-Mode=any", "update")
        _run(*apt, "download", package, directory=work)
        (archive,) = work.glob("*.deb")
        _run("dpkg-deb", "--extract", str(archive), str(work / "root"))
        shutil.rmtree(destination, ignore_errors=True)
        (work / "root").rename(destination)


def unpack_with_libraries(package: str, destination: Path) -> None:
    """Unpack a package and its missing dependencies, from the machine's own apt sources."""
    require()
    with TemporaryDirectory(dir=destination.parent, prefix="fetching-") as scratch:
        work = Path(scratch)
        for folder in ("lists", "archives"):
            (work / folder / "partial").mkdir(parents=True)
        (work / "apt.conf").write_text(_CONFIGURATION)
        apt = ["apt-get", "-qq", "-c", str(work / "apt.conf"), "-oDebug::NoLocking=true"]
        apt += [f"-oDir::State::Lists={work / 'lists'}", f"-oDir::Cache={work}"]
        # An unreachable source does not matter if another has the package.
        with suppress(FetchFailed):
            _run(*apt, "update")
        _run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", package)
        for archive in work.glob("archives/*.deb"):
            _run("dpkg-deb", "--extract", str(archive), str(work / "root"))
        program = work / "root/usr/sbin" / package
        program.rename(f"{program}.real")
        folders = {library.parent.relative_to(work / "root") for library in work.glob(_LIBRARIES)}
        path = ":".join(f"$root/{folder}" for folder in sorted(folders))
        program.write_text(
            f'#!/bin/sh\nroot=${{0%/usr/sbin/*}}\nLD_LIBRARY_PATH="{path}" exec "$0.real" "$@"\n'
        )
        program.chmod(0o755)
        shutil.rmtree(destination, ignore_errors=True)
        (work / "root").rename(destination)


def require() -> None:
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        raise FetchFailed("this machine has no apt")


def _run(*command: str, directory: Path | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise FetchFailed(f"{command[0]} did not finish in {_TIMEOUT_SECONDS} s") from None
    if done.returncode:
        errors = [line[3:] for line in done.stderr.splitlines() if line.startswith("E: ")]
        raise FetchFailed(errors[0] if errors else done.stderr.strip())
    return done.stdout
