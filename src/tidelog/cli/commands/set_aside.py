import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from tidelog.cli import options
from tidelog.cli.terminal import Failure, print_data, say
from tidelog.local.home.folder import Home

if TYPE_CHECKING:
    from tidelog.shared.backend.interface import Backend
    from tidelog.shared.model.log.inputs import Unreadable

_CONNECT_SECONDS = 3.0
_RECORDS_SHOWN = 10


@click.command("set-aside", cls=options.Verb)
@click.argument("positions", metavar="[POSITION]...", nargs=-1, type=click.IntRange(min=1))
@click.option("--all", "every", is_flag=True, help="Skip every unreadable record.")
@click.option(
    "--force", is_flag=True, help="Skip a record even if it seems to be from a newer Tidelog."
)
@options.output("json")
def set_aside(*, positions: tuple[int, ...], every: bool, force: bool, output: str | None) -> None:
    """List or skip unreadable records in the event log.

    With no POSITION, it lists the unreadable records and changes nothing. With positions, it skips
    those records permanently: any decision in them is lost. Services that had stopped at them
    resume automatically.

    It connects to NATS directly, so run it on the first host, or set TIDELOG_NATS_URL.

    \b
    Examples:
      tidelog set-aside
      tidelog set-aside 1234
    """
    import asyncio

    from tidelog.local.home.logs import log_only_errors

    if every and positions:
        raise click.UsageError("give positions or --all, not both.")
    log_only_errors()
    chosen, remaining = asyncio.run(
        _connect_and_set_aside(None if every else positions, force=force)
    )
    if output:
        print_data({"setAside": _as_json(chosen), "unreadable": _as_json(remaining)}, output)
        return
    _print_records("Set aside", chosen)
    _print_records("Cannot read", remaining)
    if remaining:
        numbers = " ".join(str(each.position) for each in remaining)
        which = numbers if len(remaining) <= _RECORDS_SHOWN else "--all"
        say(f"To skip the unreadable records: tidelog set-aside {which}")
    else:
        say("The rest of the log can be read." if chosen else "The whole log can be read.")


def _print_records(what: str, records: "Sequence[Unreadable]") -> None:
    if len(records) > _RECORDS_SHOWN:
        say(f"{what} {len(records):,} records, from #{records[0].position}. The last of them:")
    for each in records[-_RECORDS_SHOWN:]:
        say(f"{what} #{each.position}: {each.problem}.")


def _as_json(records: "Sequence[Unreadable]") -> list[dict[str, object]]:
    return [{"position": each.position, "problem": each.problem} for each in records]


async def _connect_and_set_aside(
    positions: Sequence[int] | None, *, force: bool
) -> "tuple[list[Unreadable], list[Unreadable]]":
    from tidelog.local.home import log_position
    from tidelog.shared.backend.connection import ConnectionEnded, connect
    from tidelog.shared.backend.interface import Fenced, Unavailable
    from tidelog.shared.backend.jetstream import nats_backend
    from tidelog.shared.backend.lost_commits import record_loss

    home = Home.open()
    if home.profile.first_host:
        raise Failure("this host does not store the log. Run the command on the first host.")
    url = home.with_credentials(os.environ.get("TIDELOG_NATS_URL"))
    try:
        async with connect(url, name="set-aside", timeout=_CONNECT_SECONDS) as connection:
            backend, file = await nats_backend(connection), home.position_file(url)
            if await record_loss(connection, log_position.read(file)):
                log_position.forget(file)
            return await _set_aside(backend, positions, force=force)
    except (Unavailable, ConnectionEnded) as error:
        raise Failure(f"{error}. `tidelog up` starts NATS, even if services stop.") from None
    except Fenced:
        raise Failure("somebody else has just set a record aside. Run it again.") from None


async def _set_aside(
    backend: "Backend", positions: Sequence[int] | None, *, force: bool
) -> "tuple[list[Unreadable], list[Unreadable]]":
    """Returns the records that were set aside, and those that remain. None chooses them all."""
    from tidelog.cli.client import who
    from tidelog.services.replay.damage import find_unreadable
    from tidelog.shared.backend import set_aside as records
    from tidelog.shared.model.log.commit import UPGRADE
    from tidelog.shared.runtime.snapshots import usable

    found = {each.position: each for each in await find_unreadable(backend.log, who())}
    named = found if positions is None else positions
    wanted = sorted(set(named).difference(await records.listed(backend.log)))
    for position in wanted:
        if position not in found:
            raise Failure(
                f"#{position} is not an unreadable record. Nothing was set aside. "
                "Run `tidelog set-aside` to list them."
            )
        if UPGRADE in found[position].problem and not force:
            raise Failure(
                f"#{position}: {found[position].problem}, or use --force if no Tidelog wrote it. "
                "Nothing was set aside."
            )
    chosen = [found.pop(position) for position in wanted]
    if chosen:
        # Later snapshots may include the record's effects, from when it was still readable.
        for name in usable((await backend.snapshots.listing()).names):
            if name.position >= wanted[0]:
                await backend.snapshots.drop(str(name))
        await records.set_aside(backend.log, chosen, round(backend.clock(), 3))
    return chosen, list(found.values())
