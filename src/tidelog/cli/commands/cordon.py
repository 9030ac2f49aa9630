import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import command_each


@click.command(cls=options.Verb)
@options.resources("HOST...", "host")
@options.results
def cordon(words: tuple[str, ...], output: str | None) -> None:
    """Mark a host as unschedulable.

    Its pods keep running, and no new ones are placed on it.
    """
    command_each("cordon", arguments.named(words, "host"), {"mode": "cordon"}, output)
