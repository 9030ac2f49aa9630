import json
import shlex

import click

from tidelog.cli import options
from tidelog.local.home import Home


@click.command(cls=options.Verb)
@options.output("json")
def env(output: str | None) -> None:
    """Print this Tidelog's addresses and credentials.

    They are printed as shell exports, for: eval "$(tidelog env)"

    TIDELOG_METRICS_URL can only publish metrics, and is the one to give to an application.
    """
    variables = Home.open().as_first_host().environment()
    exports = (f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    click.echo(json.dumps(variables, indent=2) if output else "\n".join(exports))
