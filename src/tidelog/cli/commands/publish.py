import re

import click

from tidelog.cli import arguments, options
from tidelog.cli.client import Body, Client, Refusal
from tidelog.cli.terminal import print_data, say


# Unknown options are left as arguments, so that -5 is a value.
@click.command(cls=options.Verb, context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("value", type=float)
@click.option(
    "--metric-namespace",
    default="default",
    show_default=True,
    metavar="NS",
    help="The metric's namespace.",
)
@click.option(
    "-d",
    "--dimension",
    multiple=True,
    metavar="KEY=VALUE",
    help="A dimension of the metric. May be repeated.",
)
@click.option("--unit", help="The unit, such as Count or Percent.")
@click.option("--time", help="The sample's time, in RFC 3339 or epoch seconds.  [default: now]")
@options.output("json")
def publish(
    *,
    name: str,
    value: float,
    metric_namespace: str,
    dimension: tuple[str, ...],
    unit: str | None,
    time: str | None,
    output: str | None,
) -> None:
    """Publish one sample of a metric.

    \b
    Example:
      tidelog publish QueueDepth 95 --metric-namespace shop -d queue=orders
    """
    if name.startswith("-"):
        raise click.NoSuchOption(name)
    dimensions = arguments.pairs(dimension, "-d")
    sample = {"namespace": metric_namespace, "name": name, "dimensions": dimensions}
    try:
        answer = Client().once(
            "POST",
            "metrics",
            {},
            Body.of(sample | {"value": value, "unit": unit, "time": _time(time)}),
        )
    except Refusal as refusal:
        refusal.errors = [error.removeprefix("sample 0: ") for error in refusal.errors]
        raise
    if output:
        print_data(answer, output)
    else:
        listed = ",".join(f"{key}={text}" for key, text in dimensions.items())
        suffix = "{" + listed + "}" if listed else ""
        say(f"{metric_namespace}/{name}{suffix} {value:.15g} published")


def _time(text: str | None) -> float | str | None:
    return float(text) if text and re.fullmatch(r"[0-9]{1,20}(\.[0-9]*)?", text) else text
