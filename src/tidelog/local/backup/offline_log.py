"""Reading the log of a home whose gateway is not running.

A temporary nats-server opens a copy of the home's streams. So the home is not modified, and any
number of readers can run at once, even during an `up`. The copy is mostly hard links: a server
appends only to a stream's newest block, and replaces or unlinks the others whole.
"""

import json
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import click
from nats.js.api import StreamConfig

from tidelog.local.home import log_position
from tidelog.local.home.folder import Home
from tidelog.local.home.ports import LOOPBACK, pick_port
from tidelog.local.home.private_files import write_privately
from tidelog.local.home.profile import NATS_USER
from tidelog.local.programs.lookup import find_nats_server
from tidelog.shared.backend.connection import Connection, connect
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES, Unavailable
from tidelog.shared.backend.jetstream import NatsBackend, nats_backend
from tidelog.shared.backend.lost_commits import record_loss

_START_SECONDS = 60
# Runs the server until standard input closes, which happens even if the reader gets SIGKILL.
_UNTIL_INPUT_ENDS = '"$0" --config "$1/nats.conf" & read -r _; kill "$2" $!; wait; rm -rf "$1"'


@asynccontextmanager
async def stored_backend(home: Home) -> AsyncIterator[NatsBackend]:
    # Read before the copy is made: if the home is up, it may pass the copy's end.
    acknowledged = log_position.read(home.position_file(home.nats_url))
    try:
        async with private_nats(home) as connection:
            backend = await nats_backend(connection)
            # One node's copy of a cluster's log may simply be behind.
            await record_loss(connection, 0 if home.profile.cluster else acknowledged)
            yield backend
    except (OSError, Unavailable) as error:
        raise click.ClickException(f"the log in {home.path} cannot be opened: {error}.") from None


@asynccontextmanager
async def private_nats(home: Home, store: Path | None = None) -> AsyncIterator[Connection]:
    """Connect to a temporary nats-server on `store`, or by default on a copy of the home's."""
    parent = home.run_directory if os.access(home.run_directory, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="reader-", dir=parent) as name:
        scratch = Path(name)
        if store is None:
            await _copy_store(home, scratch)
        with _server(scratch, store) as url:
            async with connect(url, name="reader", timeout=_START_SECONDS) as connection:
                yield connection


async def _copy_store(home: Home, scratch: Path) -> None:
    streams = list(home.streams_directory.glob("*"))
    if home.profile.cluster:
        # A standalone server ignores replicated streams, and their metadata is checksummed, so it
        # cannot be edited. Create unreplicated streams first, and copy the messages into them.
        async with private_nats(home, scratch) as standalone:
            for stream in streams:
                await standalone.ensure_stream(
                    StreamConfig(name=stream.name, subjects=_subjects(stream))
                )
    for stream in streams:
        _copy(stream, scratch / stream.relative_to(home.nats_directory))


@contextmanager
def _server(scratch: Path, store: Path | None) -> Iterator[str]:
    program, port, password = find_nats_server(), pick_port(), secrets.token_hex(24)
    user = {"user": NATS_USER, "password": password}
    settings = {
        "listen": f"{LOOPBACK}:{port}",
        "max_payload": MAX_MESSAGE_BYTES,
        "jetstream": {"store_dir": str(store or scratch), "max_file_store": 2**50},
        "accounts": {"TIDELOG": {"jetstream": "enabled", "users": [user]}},
    }
    write_privately(scratch / "nats.conf", json.dumps(settings, ensure_ascii=False).encode())
    with subprocess.Popen(
        ["sh", "-c", _UNTIL_INPUT_ENDS, program, scratch, "-TERM" if store else "-KILL"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ):
        yield f"nats://{NATS_USER}:{password}@{LOOPBACK}:{port}"


def _subjects(stream: Path) -> list[str] | None:
    subjects: list[str] | None = json.loads((stream / "meta.inf").read_bytes()).get("subjects")
    return subjects


def _copy(stream: Path, copy: Path) -> None:
    """Copy a stream's files, keeping any metadata that the destination already has."""
    settings = () if copy.exists() else stream.glob("meta.*")
    shutil.rmtree(copy / "msgs", ignore_errors=True)
    (copy / "msgs").mkdir(parents=True)
    # The index is copied first: if the home is up, the blocks may be ahead of it, never behind.
    files = [*settings, *stream.glob("msgs/*.db")]
    blocks = sorted(stream.glob("msgs/*.blk"), key=lambda block: int(block.stem))
    for file in (*files, *blocks):
        target = copy / file.relative_to(stream)
        if file.suffix == ".blk" and file != blocks[-1]:
            with suppress(OSError):
                target.hardlink_to(file)
                continue
        with suppress(FileNotFoundError):
            shutil.copyfile(file, target)
