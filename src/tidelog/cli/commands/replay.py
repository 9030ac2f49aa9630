import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from tidelog.cli import options
from tidelog.cli.api.history_sources import history_client
from tidelog.cli.subcommands.replay_shell import Stepper

_QUIT = {"quit", "q", "exit"}


@click.command(cls=options.Verb)
@click.option("--at", metavar="WHEN", callback=options.check_when, help="Start at this moment.")
@options.export
@options.namespace
@options.output("json")
def replay(at: str | None, export: Path | None, namespace: str | None, output: str | None) -> None:
    """Step through the log, forward and back.

    It starts at the first commit, and `help` lists its commands. They can be piped in, one a line
    or with ; between them, and then the first that fails ends it.
    """
    if str(export) == "-":
        raise click.UsageError("Standard input is for replay's commands. Give --from a file.")
    stepper = Stepper(history_client(export), namespace, as_json=bool(output))
    if not sys.stdin.isatty():
        stepper.go(at or "1", quietly=True)
        for line in sys.stdin:
            if not _obey(stepper, line):
                return
        return
    click.echo("Enter repeats a move. `help` lists the commands, and `quit` leaves.\n", err=True)
    stepper.go(at or "1")
    for line in _typed(stepper):
        try:
            if not _obey(stepper, line.strip() or stepper.last_move):
                return
        except click.ClickException as error:
            click.ClickException(error.format_message()).show()
        except KeyboardInterrupt:
            click.echo()


def _typed(stepper: Stepper) -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401 - it gives `input` a history, and line editing

    while True:
        try:
            yield input(f"\n(#{stepper.position}) ")
        except KeyboardInterrupt:
            click.echo()
        except EOFError:
            click.echo()
            return


def _obey(stepper: Stepper, line: str) -> bool:
    """False once it is told to quit."""
    for command in [] if line.lstrip().startswith("#") else line.split(";"):
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise click.UsageError(f"{error}, in {command.strip()!r}.") from None
        if words and words[0] in _QUIT:
            return False
        if words:
            stepper.obey(*words)
    return True
