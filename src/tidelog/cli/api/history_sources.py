"""Where history is read from: a running gateway, a stopped home's log, or an export.

For the last two the command runs a gateway of its own, so a verb need not know which it has.
"""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from tidelog.cli.client import PATIENCE_SECONDS, Client
from tidelog.cli.terminal import Failure, note, warn
from tidelog.local.home.access import ApiAccess, api_access
from tidelog.local.home.folder import SUPERVISOR, Home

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
        from tidelog.services.replay.export_file import ExportLog

        with export_file(export) as file:
            log = ExportLog(file)
            if log.flaw:
                warn([f"{export}: {log.flaw}. Only what comes before that is shown."])
            with _own_gateway(nullcontext(log.as_backend())) as access:
                yield access
    elif home := _home_without_gateway():
        from tidelog.local.backup.offline_log import stored_backend

        what = "The gateway does not answer" if home.pid(SUPERVISOR) else "Tidelog is not running"
        note(f"{what}, so this is from the log in {home.path}.")
        with _own_gateway(stored_backend(home)) as access:
            yield access
    else:
        yield api_access()


def _home_without_gateway() -> Home | None:
    """None if the gateway answers. If it does not, and there is no log here either, that fails."""
    url, home = api_access().url, None
    with suppress(click.ClickException):
        home = Home.open()
    if home and (url != home.api_url or not home.streams_directory.is_dir()):
        home = None
    try:
        # A quick question, so that a gateway that hangs is not taken for one that rewinds.
        Client(0 if home else PATIENCE_SECONDS).get("resources", {"resource": "settings"})
    except Failure:
        if home is None:
            raise
        return home
    return None


@contextmanager
def _own_gateway(opening: "AbstractAsyncContextManager[Backend]") -> Iterator[ApiAccess]:
    import asyncio
    from threading import Thread

    from tidelog.local.home.logs import log_only_errors
    from tidelog.services.gateway.archive import serve_archive

    log_only_errors()
    loop, serving = asyncio.new_event_loop(), serve_archive(opening)
    Thread(target=loop.run_forever, daemon=True).start()
    url, token = asyncio.run_coroutine_threadsafe(serving.__aenter__(), loop).result()
    try:
        yield ApiAccess(url, token)
    finally:
        asyncio.run_coroutine_threadsafe(serving.__aexit__(None, None, None), loop).result()
