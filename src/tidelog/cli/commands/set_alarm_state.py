import click

from tidelog.cli import options
from tidelog.cli.api.changes import command_each

_STATES = ("OK", "ALARM", "INSUFFICIENT_DATA")


@click.command("set-alarm-state", cls=options.Verb)
@options.resources("ALARM OK|ALARM|INSUFFICIENT_DATA", "alarm")
@click.option("--reason", help="Why, for the log and for webhooks.")
@options.namespace
@options.results
def set_alarm_state(
    words: tuple[str, ...], reason: str | None, namespace: str | None, output: str | None
) -> None:
    """Put an alarm in a state by hand, and run that state's actions.

    It stands until the alarm is next evaluated or, for a composite, until a member changes.
    """
    if len(words) < 2 or (state := words[-1].upper()) not in _STATES:
        raise click.UsageError("Name an alarm, and then say OK, ALARM or INSUFFICIENT_DATA.")
    query = {"state": state, "reason": reason, "namespace": namespace}
    command_each("set-alarm-state", options.named(words[:-1], "alarm"), query, output)
