import json

import click

from tidelog.cli import options
from tidelog.shared.version import VERSION


@click.command(cls=options.Verb)
@options.ignored("--client", "--short")
@options.output("json")
def version(output: str | None) -> None:
    """Print Tidelog's version."""
    click.echo(json.dumps({"version": VERSION}) if output else f"tidelog {VERSION}")
