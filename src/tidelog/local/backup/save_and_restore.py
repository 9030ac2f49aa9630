"""Backing a home up, and restoring one, whether or not its NATS runs."""

import os
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import click
from msgspec.structs import replace

from tidelog.local.backup import file_format
from tidelog.local.backup.file_format import Identity
from tidelog.local.backup.offline_log import private_nats, stored_backend
from tidelog.local.backup.streams import Counts, copy_in, copy_out, finish_restore, has_log
from tidelog.local.home import log_position
from tidelog.local.home.folder import SUPERVISOR, Home, NoHome
from tidelog.local.home.locks import exclusively
from tidelog.local.home.ports import pick_port
from tidelog.local.home.private_files import write_privately
from tidelog.shared.backend.connection import Connection, connect
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.jetstream import LOG_STREAM, RESTORING
from tidelog.shared.backend.lost_commits import record_loss

_CONNECT_SECONDS = 2.0


async def back_up(file: IO[bytes], nats_url: str | None) -> Counts:
    """Back up the NATS at `nats_url`, or by default the home's."""
    home: Home | None
    try:
        home = Home.open().as_first_host()
        nats_url = home.with_credentials(nats_url)
    except NoHome:
        if not nats_url:
            raise
        home = None
    if home and home.profile.nats_password not in nats_url:
        home = None
    async with AsyncExitStack() as stack:
        connection = await stack.enter_async_context(_if_running(nats_url))
        if connection is None:
            if home is None:
                raise Unavailable("the NATS that TIDELOG_NATS_URL names is not reachable")
            connection = (await stack.enter_async_context(stored_backend(home))).connection
        if not await has_log(connection):
            raise click.ClickException("This Tidelog has no log, so there is nothing to back up.")
        if await record_loss(connection, 0):
            click.echo(
                "Warning: commits are gone from the end of the log, so this backup lacks them too. "
                "Keep any earlier one, and see `tidelog set-aside`.",
                err=True,
            )
        return await copy_out(connection, _identity(home) if home else None, file)


def _identity(home: Home) -> Identity:
    kept = {name: getattr(home.profile, name, None) for name in Identity.__struct_fields__}
    authority = home.authority_file.read_bytes() if home.authority_file.exists() else None
    if authority is not None:
        from tidelog.local.hosts import certificates  # noqa: PLC0415 - it is slow

        certificates.authority(home)  # It fails if the file is damaged.
    return Identity(**kept | {"authority": authority})  # type: ignore[arg-type]


async def restore(
    file: IO[bytes], nats_url: str | None, nats_port: int | None, api_port: int | None
) -> tuple[Counts, bool]:
    """Restore a backup. Returns what was restored, and whether its credentials were too."""
    with _seekable(file) as source:
        start = source.tell()
        # Verify the whole backup before changing anything.
        for _ in file_format.read(source)[1]:
            pass
        source.seek(start)
        header, messages = file_format.read(source)
        home = Home.prepare().as_first_host()
        # An `up` waits for this lock, and so cannot open the same store.
        with exclusively(home.run_directory):
            async with _if_running(home.with_credentials(nats_url)) as running:
                if running:
                    if await has_log(running):
                        raise _already_has_log(f"The Tidelog whose NATS is at {running.address}")
                    if home.pid(SUPERVISOR):
                        raise Unavailable("Tidelog is up. Run `tidelog down` first")
                    log_position.forget(home.position_file(home.with_credentials(nats_url)))
                    counts = await copy_in(running, header, messages)
                    await finish_restore(running)
                    return counts, False
            _require_empty(home, nats_url)
            log_position.forget(home.position_file(home.nats_url))
            async with private_nats(home, home.nats_directory) as private:
                counts = await copy_in(private, header, messages)
            # The temporary server does not fsync.
            _sync(home.nats_directory)
            if header.identity:
                _restore_identity(home, header.identity, nats_port, api_port)
            async with private_nats(home, home.nats_directory) as private:
                await finish_restore(private)
            _sync(home.nats_directory)
            return counts, header.identity is not None


@contextmanager
def _seekable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    if file.seekable():
        yield file
        return
    with TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield copy


@asynccontextmanager
async def _if_running(url: str) -> AsyncIterator[Connection | None]:
    async with AsyncExitStack() as stack:
        connection = None
        with suppress(Unavailable):
            connecting = connect(url, name="backup", timeout=_CONNECT_SECONDS)
            connection = await stack.enter_async_context(connecting)
        yield connection


def _require_empty(home: Home, nats_url: str | None) -> None:
    """Checks the files directly, since a second server must not open a store that is in use."""
    log = home.streams_directory / LOG_STREAM
    settings = log / "meta.inf"
    unfinished = settings.exists() and RESTORING.encode() in settings.read_bytes()
    if home.pid(SUPERVISOR) or (log.exists() and not unfinished):
        raise _already_has_log(f"The home in {home.path}")
    if home.profile.cluster:
        raise Unavailable("a cluster is restored while `tidelog run nats` runs on every node")
    if home.profile.nats_password not in home.with_credentials(nats_url):
        raise Unavailable(
            "the NATS that TIDELOG_NATS_URL names is not reachable. Start it, or unset that to "
            f"restore into {home.path}"
        )


def _already_has_log(what: str) -> click.ClickException:
    return click.ClickException(
        f"{what} already has a log, and a restore never replaces one. Set TIDELOG_HOME to a new "
        "folder, with TIDELOG_NATS_URL unset. Nothing was changed."
    )


def _restore_identity(
    home: Home, old: Identity, nats_port: int | None, api_port: int | None
) -> None:
    """Give the home the backup's name, ports and credentials, so that its clients keep working."""
    own = home.profile

    def port(given: int | None, former: int, picked: int) -> int:
        if given:
            return given
        return former if former == picked else pick_port(former)

    profile = replace(
        own,
        host=old.host,
        zone=old.zone,
        labels=old.labels,
        nats_port=port(nats_port, old.nats_port, own.nats_port),
        api_port=port(api_port, old.api_port, own.api_port),
        token=old.token,
        metrics_token=old.metrics_token,
        join_listener=old.join_listener,
    )
    if old.authority:
        write_privately(home.authority_file, old.authority)
    Home(home.path, profile).save()


def _sync(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
