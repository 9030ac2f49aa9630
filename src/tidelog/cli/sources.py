"""Where history is read from: a running gateway, a stopped home's log, or an export.

For the last two the command runs a gateway of its own, so a verb need not know which it has.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from tidelog.cli.client import Client
from tidelog.cli.terminal import Failure, note, warn
from tidelog.local.access import ApiAccess, api_access
from tidelog.local.home import SUPERVISOR, Home
from tidelog.local.ports import LOOPBACK

if TYPE_CHECKING:
    from tidelog.shared.backend.interface import Backend

_REWIND_SECONDS = 3600
"""With no snapshot to start from, an answer takes as long as reading the log up to there."""
_CLIENT = "tidelog.history-client"


def history_client(export: Path | None) -> Client:
    """One for the whole command, and for any verb that it invokes."""
    context = click.get_current_context()
    if _CLIENT not in context.meta:
        access = context.with_resource(_access(export))
        context.meta[_CLIENT] = Client(access=access, silence=_REWIND_SECONDS)
    client: Client = context.meta[_CLIENT]
    return client


def client_for(at: str | None, export: Path | None, *, watch: bool = False) -> Client:
    """The present is only asked of a Tidelog that runs: a stopped one's pods are not Running."""
    if watch and (at or export):
        raise click.UsageError("Only the present can be watched. Leave out --at and --from.")
    return history_client(export) if at or export else Client()


@contextmanager
def export_file(path: Path) -> Iterator[IO[bytes]]:
    from tidelog.services.replay.export_file import open_export
    from tidelog.services.replay.exports import NotAnExport

    try:
        with open_export(Path("/dev/stdin") if str(path) == "-" else path) as file:
            yield file
    except NotAnExport as error:
        raise Failure(f"{path} is not an export that can be read: {error}.") from None


@contextmanager
def _access(export: Path | None) -> Iterator[ApiAccess]:
    if export:
        from contextlib import nullcontext

        from tidelog.services.replay.export_file import ExportLog

        with export_file(export) as file:
            log = ExportLog(file)
            if log.flaw:
                warn([f"{export}: {log.flaw}. Only what comes before that is shown."])
            with _own_gateway(nullcontext(log.as_backend())) as access:
                yield access
    elif home := _stopped_home():
        from tidelog.local.stored import stored_backend

        what = "The gateway" if home.pid(SUPERVISOR) else "Tidelog"
        note(f"{what} is not running, so this is from the log in {home.path}.")
        with _own_gateway(stored_backend(home)) as access:
            yield access
    else:
        # A quick question first, so that a gateway that hangs is not taken for one that rewinds.
        Client().get("resources", {"resource": "settings"})
        yield api_access()


def _stopped_home() -> Home | None:
    """The home that the CLI is pointed at, if it has a log and its gateway does not listen."""
    url = os.environ.get("TIDELOG_API_URL", "").strip().rstrip("/")
    try:
        home = Home.open()
    except click.ClickException:
        return None
    if url not in {"", home.api_url} or not home.streams_directory.is_dir():
        return None
    try:
        socket.create_connection((LOOPBACK, home.profile.api_port), timeout=1).close()
    except OSError as error:
        return home if isinstance(error, ConnectionRefusedError) else None
    return None


@contextmanager
def _own_gateway(opening: "AbstractAsyncContextManager[Backend]") -> Iterator[ApiAccess]:
    import asyncio
    from threading import Thread

    from tidelog.local.logs import log_only_errors
    from tidelog.services.gateway.archive import serve_archive

    log_only_errors()
    loop, serving = asyncio.new_event_loop(), serve_archive(opening)
    Thread(target=loop.run_forever, daemon=True).start()
    url, token = asyncio.run_coroutine_threadsafe(serving.__aenter__(), loop).result()
    try:
        yield ApiAccess(url, token)
    finally:
        asyncio.run_coroutine_threadsafe(serving.__aexit__(None, None, None), loop).result()
