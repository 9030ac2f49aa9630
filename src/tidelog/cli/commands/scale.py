import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import command_each

_COUNT = click.IntRange(0, 2**31 - 1)


@click.command(cls=options.Verb)
@options.resources("KIND NAME")
@click.option("--replicas", type=_COUNT, metavar="N", help="The desired number of pods.")
@click.option(
    "--min",
    "minimum",
    type=_COUNT,
    metavar="N",
    help="Minimum size of an AutoScalingGroup or an HPA.",
)
@click.option(
    "--max",
    "maximum",
    type=_COUNT,
    metavar="N",
    help="Maximum size of an AutoScalingGroup or an HPA.",
)
@options.namespace
@options.results
def scale(
    *,
    words: tuple[str, ...],
    replicas: int | None,
    minimum: int | None,
    maximum: int | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Set the number of replicas of a workload.

    \b
    Examples:
      tidelog scale deploy web --replicas 3
      tidelog scale asg workers --min 1 --max 10
    """
    resources, size = arguments.named(words), {"replicas": replicas, "min": minimum, "max": maximum}
    if set(size.values()) == {None}:
        raise click.UsageError("Give --replicas, --min or --max.")
    command_each("scale", resources, {**size, "namespace": namespace}, output)
