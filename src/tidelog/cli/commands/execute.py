from math import isfinite

import click

from tidelog.cli import options
from tidelog.cli.api.changes import command_each


def _finite(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number.")
    return value


@click.command(cls=options.Verb)
@options.resources("POLICY", "policy")
@click.option("--honor-cooldown", is_flag=True, help="Refuse while its target is cooling down.")
@click.option(
    "--metric-value",
    type=float,
    callback=_finite,
    help="For a step policy: the value to pick a step by.",
)
@click.option(
    "--breach-threshold",
    type=float,
    callback=_finite,
    help="For a step policy: what its steps start from.",
)
@options.target
@options.namespace
@options.results
def execute(
    *,
    words: tuple[str, ...],
    honor_cooldown: bool,
    metric_value: float | None,
    breach_threshold: float | None,
    target: str | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Run a scaling policy now."""
    query = {
        "honorCooldown": honor_cooldown,
        "metricValue": metric_value,
        "breachThreshold": breach_threshold,
        "target": target,
        "namespace": namespace,
    }
    command_each("execute", [options.one(words, "policy")], query, output)
