import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import command_each


@click.command("set-health", cls=options.Verb)
@options.resources("POD healthy|unhealthy", "pod")
@click.option(
    "--ignore-grace-period",
    is_flag=True,
    help="Apply even during the pod's health check grace period.",
)
@options.namespace
@options.results
def set_health(
    words: tuple[str, ...], ignore_grace_period: bool, namespace: str | None, output: str | None
) -> None:
    """Mark an AutoScalingGroup's pod healthy or unhealthy.

    The group replaces an unhealthy pod.

    \b
    Example:
      tidelog set-health POD unhealthy
    """
    if len(words) < 2 or (health := words[-1].lower()) not in {"healthy", "unhealthy"}:
        raise click.UsageError("Name a pod, followed by healthy or unhealthy.")
    query = {
        "healthy": health == "healthy",
        "respectGracePeriod": not ignore_grace_period,
        "namespace": namespace,
    }
    command_each("set-health", arguments.named(words[:-1], "pod"), query, output)
