import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import command_each


@click.command(cls=options.Verb)
@options.resources("HOST...", "host")
@options.results
def uncordon(words: tuple[str, ...], output: str | None) -> None:
    """Mark a host as schedulable again, and cancel its drain."""
    command_each("cordon", arguments.named(words, "host"), {"mode": "uncordon"}, output)
