"""A tiny image for tests, built here from Debian's busybox-static, so that nothing is pulled.

It has sh, httpd, wget, nc and the rest of busybox. By default it serves "hello" on port 80, and
ends on TERM.
"""

import io
import platform
import subprocess
import tarfile
from functools import cache

import pytest

from tidelog.local.home.locks import exclusively
from tidelog.local.programs import apt
from tidelog.local.programs.lookup import cache_path
from tidelog.services.agent.docker.names import AGENT_LABEL

IMAGE = "tidelog-test:1"
_SERVE = "trap exit TERM; httpd -f -p 80 -h /www & wait"


def docker(*arguments, data=None):
    done = subprocess.run(["docker", *arguments], input=data, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@cache
def has_engine():
    try:
        return docker("version", "--format", "{{.Server.Os}}") == "linux"
    except (AssertionError, OSError):
        return False


def require_image():
    """The image's name. Skips the test where there is no engine, or no way to get busybox."""
    if not has_engine():
        pytest.skip("needs a Docker engine")
    if not docker("images", "--quiet", IMAGE):
        command = f'CMD ["sh", "-c", "{_SERVE}"]'
        docker("import", "-c", "ENV PATH=/bin", "-c", command, "-", IMAGE, data=root_archive())
    return IMAGE


def root_archive():
    """The image's whole file system."""
    program, buffer = _busybox(), io.BytesIO()
    applets = subprocess.check_output([program, "--list"], text=True).split()
    with tarfile.open(fileobj=buffer, mode="w") as tar:

        def add(name, data=b"", **fields):
            entry = tarfile.TarInfo(name)
            for field, value in {"size": len(data), "mode": 0o755, **fields}.items():
                setattr(entry, field, value)
            tar.addfile(entry, io.BytesIO(data))

        for folder, mode in (("bin", 0o755), ("www", 0o755), ("tmp", 0o1777)):
            add(folder, type=tarfile.DIRTYPE, mode=mode)
        add("www/index.html", b"hello\n", mode=0o644)
        add("bin/busybox", program.read_bytes())
        for applet in sorted(set(applets) - {"busybox"}):
            add(f"bin/{applet}", type=tarfile.SYMTYPE, linkname="busybox")
    return buffer.getvalue()


def made_by(agent_directory, kind="container"):
    """The ids of the containers, volumes or networks of the agent that keeps its state there."""
    identity = agent_directory / "identity"
    if not identity.exists() or not has_engine():
        return []
    label = f"label={AGENT_LABEL}={identity.read_text()}"
    return docker(kind, "ls", "-qa" if kind == "container" else "-q", "--filter", label).split()


def clean_up_after(agent_directory):
    for kind in ("container", "volume", "network"):
        if found := made_by(agent_directory, kind):
            docker(kind, "rm", *([] if kind == "network" else ["--force"]), *found)
    if (identity := agent_directory / "identity").exists() and has_engine():
        remove_images(f"localhost/tidelog-pinned-{identity.read_text()}")


def remove_images(pattern):
    """Only the tags go, if an image has others."""
    listed = docker("images", "--format", "{{.Repository}}:{{.Tag}}", pattern).split()
    if tags := [tag for tag in listed if "<none>" not in tag]:
        docker("rmi", "--force", *tags)


def _busybox():
    folder = cache_path() / f"busybox-static-{platform.machine()}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with exclusively(folder.parent):
        if not folder.exists():
            try:
                apt.unpack("busybox-static", *apt.find_mirrors(), folder)
            except apt.FetchFailed as error:
                pytest.skip(f"needs Debian's busybox-static: {error}")
    return next(path for path in folder.glob("**/bin/busybox") if not path.is_symlink())
