"""The options that `deploy` and `rollback` share."""

import click

from tidelog.cli.options import duration, namespace_or

timeout = click.option(
    "--timeout",
    callback=duration,
    metavar="DURATION",
    help="Fail and roll back if the release takes longer.  [default: 10m for each stage, "
    "not counting a canary's pauses and analysis]",
)
namespace = namespace_or("a Compose project's name, or default")
