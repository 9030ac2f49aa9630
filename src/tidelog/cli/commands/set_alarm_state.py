import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import command_each

_STATES = ("OK", "ALARM", "INSUFFICIENT_DATA")


@click.command("set-alarm-state", cls=options.Verb)
@options.resources("ALARM OK|ALARM|INSUFFICIENT_DATA", "alarm")
@click.option("--reason", help="The reason to record in the event log, and to send to webhooks.")
@options.namespace
@options.results
def set_alarm_state(
    words: tuple[str, ...], reason: str | None, namespace: str | None, output: str | None
) -> None:
    """Set an alarm's state manually, and run its actions.

    The state lasts until the alarm is next evaluated or, for a composite alarm, until one of its
    alarms changes.

    \b
    Example:
      tidelog set-alarm-state queue-busy ALARM --reason "Testing the webhook"
    """
    if len(words) < 2 or (state := words[-1].upper()) not in _STATES:
        raise click.UsageError("Name an alarm, followed by OK, ALARM or INSUFFICIENT_DATA.")
    query = {"state": state, "reason": reason, "namespace": namespace}
    command_each("set-alarm-state", arguments.named(words[:-1], "alarm"), query, output)
