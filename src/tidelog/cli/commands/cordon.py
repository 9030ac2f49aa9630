import click

from tidelog.cli import options
from tidelog.cli.api.changes import command_each


@click.command(cls=options.Verb)
@options.resources("HOST...", "host")
@options.results
def cordon(words: tuple[str, ...], output: str | None) -> None:
    """Place no new pods on a host."""
    command_each("cordon", options.named(words, "host"), {"mode": "cordon"}, output)
