"""A forwarder's HAProxy: its files, its configuration, and its master socket."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import closing, suppress
from hashlib import blake2b
from pathlib import Path

from tidelog.shared.config import HAPROXY_CONFIGURATION, HAPROXY_MASTER_SOCKET, SERVICE_SOCKETS

# Paths in a forwarder's container.
PROGRAM = "/haproxy"
FOLDER = "/forwarder"
ROUTER = "/router"

COMMAND = (
    f"{PROGRAM}/haproxy",
    "-W",
    *("-S", f"{FOLDER}/{HAPROXY_MASTER_SOCKET},mode,600"),
    *("-f", f"{FOLDER}/{HAPROXY_CONFIGURATION}"),
)

_LOADER = "loader"
"""A file that holds the path at which the program expects its dynamic loader."""
_TIMEOUT_SECONDS = 2
_PREAMBLE = """\
    nbthread 1
    fd-hard-limit 32768

defaults
    mode tcp
    # The router's HAProxy may be restarting. Attempts are a second apart.
    retries 5
    timeout connect 10s
    timeout client 24h
    timeout server 24h
    option tcpka
"""


def configuration(targets: Mapping[int, str]) -> tuple[str, str]:
    """The text, and the hash that HAProxy shows as its description once it has loaded that."""
    body = _PREAMBLE
    for port, target in sorted(targets.items()):
        if target.startswith(f"{SERVICE_SOCKETS}/"):
            server = f"router unix@{ROUTER}/{target} send-proxy"
        else:
            server = f"pod {target}"
        body += f"\nlisten {port}\n    bind 0.0.0.0:{port}\n    server {server}\n"
    digest = blake2b(body.encode(), digest_size=8).hexdigest()
    return f"# Tidelog's agent writes this file.\nglobal\n    description {digest}\n{body}", digest


def copy_program(program: Path, folder: Path) -> None:
    """Copy HAProxy with its libraries. Forwarders mount one copy, and so share its memory.

    With an image instead, some storage drivers give each container its own 9 MB of program pages.
    """
    environment = dict(os.environ)
    # An HAProxy that Tidelog fetched is a script, which gives the real one its libraries.
    if (real := Path(f"{program}.real")).exists():
        libraries = {str(each.parent) for each in program.parents[2].rglob("*.so.*")}
        program, environment["LD_LIBRARY_PATH"] = real, ":".join(libraries)
    listing = subprocess.run(
        ["ldd", program], env=environment, capture_output=True, text=True, check=False
    ).stdout
    loader = re.search(r"^\s*(/\S+) (=> \S+ )?\(", listing, re.MULTILINE)
    if loader is None:
        raise OSError(
            f"{program} is not a dynamically linked program. Install the system's HAProxy"
        )
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    shutil.copy(program, draft / "haproxy")
    for library in (loader[1], *re.findall(r"=> (/.*) \(", listing)):
        shutil.copy(library, draft)
    (draft / _LOADER).write_text(loader[1])
    draft.rename(folder)


def loader_of(folder: Path) -> Path:
    return Path((folder / _LOADER).read_text())


async def loaded(folder: Path) -> str | None:
    """The hash of the running configuration, or None if HAProxy does not answer."""
    found = re.search(r"^description: (\w+)$", await command(folder, "@1 show info"), re.MULTILINE)
    return found[1] if found else None


async def command(folder: Path, line: str) -> str:
    """The reply, which is empty if HAProxy does not answer."""
    with suppress(OSError):
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            # The folder's own path may be too long for a socket's.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                path = f"/proc/self/fd/{descriptor}/{HAPROXY_MASTER_SOCKET}"
                reader, writer = await asyncio.open_unix_connection(path)
            finally:
                os.close(descriptor)
            with closing(writer):
                writer.write(f"{line}; quit\n".encode())
                return (await reader.read()).decode(errors="replace")
    return ""
