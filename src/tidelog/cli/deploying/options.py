"""The options that `deploy` and `rollback` share."""

import click

from tidelog.cli.options import namespace_or
from tidelog.services.replay.when import parse_duration_option


def _seconds(_ctx: click.Context, _param: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else parse_duration_option(text) or None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


timeout = click.option(
    "--timeout",
    callback=_seconds,
    metavar="DURATION",
    help="Fail, and go back, if the release takes longer.  [default: 10m for each stage, "
    "not counting a canary's pauses and analysis]",
)
namespace = namespace_or("a Compose project's name, or default")
