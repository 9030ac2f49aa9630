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
@click.option("--honor-cooldown", is_flag=True, help="Fail if the policy's target is in cooldown.")
@click.option(
    "--metric-value",
    type=float,
    callback=_finite,
    help="For a step policy: the metric value that selects the step.",
)
@click.option(
    "--breach-threshold",
    type=float,
    callback=_finite,
    help="For a step policy: the alarm threshold that the steps are relative to.",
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
    """Run a scaling policy now, without waiting for its alarm.

    To run a command in a pod, use `tidelog exec`.

    \b
    Examples:
      tidelog execute grow
      tidelog execute grow-in-steps --metric-value 95 --breach-threshold 80
    """
    query = {
        "honorCooldown": honor_cooldown,
        "metricValue": metric_value,
        "breachThreshold": breach_threshold,
        "target": target,
        "namespace": namespace,
    }
    command_each("execute", [options.one(words, "policy")], query, output)
