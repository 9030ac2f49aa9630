import json

import click

from tidelog.shared.version import VERSION


@click.command()
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON.")
def version(output: str | None) -> None:
    """Print Tidelog's version."""
    click.echo(json.dumps({"version": VERSION}) if output else f"tidelog {VERSION}")
