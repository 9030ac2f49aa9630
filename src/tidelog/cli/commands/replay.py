import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from tidelog.cli import options
from tidelog.cli.api.history_sources import history_client
from tidelog.cli.subcommands.replay_shell import ReplayShell

_QUIT = {"quit", "q", "exit"}


@click.command(cls=options.Verb)
@click.option(
    "--at",
    metavar="WHEN",
    callback=options.check_when,
    help="Start at this log position, RFC 3339 time or age (10m).",
)
@options.export
@options.namespace
@options.output("json")
def replay(at: str | None, export: Path | None, namespace: str | None, output: str | None) -> None:
    """Step through the event log interactively.

    Starts at the first commit; type `help` for the commands. You can also pipe commands in,
    separated by newlines or `;`. A piped script stops at the first error.

    \b
    Examples:
      tidelog replay --at 10m
      echo 'until Scaled; get pods' | tidelog replay
    """
    if str(export) == "-":
        raise click.UsageError("Standard input is for replay's commands. Give --from a file.")
    shell = ReplayShell(history_client(export), namespace, as_json=bool(output))
    if not sys.stdin.isatty():
        shell.go(at or "1", quietly=True)
        for line in sys.stdin:
            if not _execute_line(shell, line):
                return
        return
    click.echo(
        "Enter repeats the last move. `help` lists the commands, and `quit` leaves.\n", err=True
    )
    shell.go(at or "1")
    for line in _prompt_lines(shell):
        try:
            if not _execute_line(shell, line.strip() or shell.last_move):
                return
        except click.ClickException as error:
            click.ClickException(error.format_message()).show()
        except KeyboardInterrupt:
            click.echo()


def _prompt_lines(shell: ReplayShell) -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401 - it gives `input` a history, and line editing

    while True:
        try:
            yield input(f"\n(#{shell.position}) ")
        except KeyboardInterrupt:
            click.echo()
        except EOFError:
            click.echo()
            return


def _execute_line(shell: ReplayShell, line: str) -> bool:
    """Run a line of commands. Returns False after `quit`."""
    if line.lstrip().startswith("#"):
        return True
    for command in line.split(";"):
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise click.UsageError(f"{error}, in {command.strip()!r}.") from None
        if words and words[0] in _QUIT:
            return False
        if words:
            shell.execute(*words)
    return True
