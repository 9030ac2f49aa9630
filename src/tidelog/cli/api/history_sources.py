"""Where history is read from: a running gateway, a stopped home's log, or an export file.

For the last two, the CLI starts a gateway in its own process, so verbs always talk to the API.
"""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext, suppress
from http import HTTPStatus
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from tidelog.cli.client import RETRY_SECONDS, Client, Refusal
from tidelog.cli.terminal import Failure, note, warn
from tidelog.local.home.access import ApiAccess, api_access
from tidelog.local.home.folder import SUPERVISOR, Home

if TYPE_CHECKING:
    from tidelog.shared.backend.interface import Backend

_HISTORY_TIMEOUT_SECONDS = 3600
"""Long, because without a snapshot the gateway must replay the log from its start."""
_CLIENT = "tidelog.history-client"


def history_client(export: Path | None) -> Client:
    """The client for reading history. It is shared with any verb that this command invokes."""
    context = click.get_current_context()
    if _CLIENT not in context.meta:
        access = context.with_resource(_access(export))
        context.meta[_CLIENT] = Client(access=access, timeout=_HISTORY_TIMEOUT_SECONDS)
    client: Client = context.meta[_CLIENT]
    return client


def client_for(at: str | None, export: Path | None, *, watch: bool = False) -> Client:
    """Current state needs a running Tidelog: a stopped one's log may list pods that are gone."""
    if watch and (at or export):
        raise click.UsageError("Only the present can be watched. Remove --at and --from.")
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
            with _in_process_gateway(nullcontext(log.as_backend())) as access:
                yield access
    elif home := _home_without_gateway():
        from tidelog.local.backup.offline_log import stored_backend

        what = "The gateway does not answer" if home.pid(SUPERVISOR) else "Tidelog is not running"
        note(f"{what}, so this is from the log in {home.path}.")
        with _in_process_gateway(stored_backend(home)) as access:
            yield access
    else:
        yield api_access()


def _home_without_gateway() -> Home | None:
    """The home whose log to read, or None if the gateway is up. Fails if there is neither."""
    url, home = api_access().url, None
    with suppress(click.ClickException):
        home = Home.open()
    if home and (url != home.api_url or not home.streams_directory.is_dir()):
        home = None
    try:
        # Use a cheap request with the normal timeout, to tell a hung gateway from a slow replay.
        Client(0 if home else RETRY_SECONDS).get("resources", {"resource": "settings"})
    except Failure as failure:
        if isinstance(failure, Refusal) and failure.status < HTTPStatus.INTERNAL_SERVER_ERROR:
            return None  # It is up, and this token may not read the settings.
        if home is None:
            raise
        return home
    return None


@contextmanager
def _in_process_gateway(opening: "AbstractAsyncContextManager[Backend]") -> Iterator[ApiAccess]:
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
