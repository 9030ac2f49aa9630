from math import isfinite

import click

from tidelog.cli import arguments, options
from tidelog.cli.api.changes import command_each, print_results
from tidelog.cli.client import Client, Json
from tidelog.cli.terminal import Failure

_TEST_SECONDS = 20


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
    """Run a scaling policy now, or send a Notification's test.

    To run a command in a pod, use `tidelog exec`.

    \b
    Examples:
      tidelog execute grow
      tidelog execute grow-in-steps --metric-value 95 --breach-threshold 80
      tidelog execute notification/team
    """
    query = {
        "honorCooldown": honor_cooldown,
        "metricValue": metric_value,
        "breachThreshold": breach_threshold,
        "target": target,
        "namespace": namespace,
    }
    resource = arguments.one(words, "policy" if len(words) < 2 else None)
    if resource.lower().startswith(("notification/", "notifications/")):
        _send_test({"resource": resource, "namespace": namespace}, output)
    else:
        command_each("execute", [resource], query, output)


def _send_test(query: Json, output: str | None) -> None:
    """Wait for the event that says how the receiver answered."""
    client = Client()
    answer = client.command("execute", query)
    fired = {"position": answer["position"], "index": 0}
    outcomes = query | {
        "type": ["WebhookDelivered", "WebhookFailed"],
        "after": answer["position"],
        "follow": True,
        "timeout": _TEST_SECONDS,
    }
    for event in client.stream("log", lambda: outcomes, retry_forever=False):
        if event["cause"] == fired:
            if event["warning"]:
                raise Failure(f"the test was not delivered: {event['result']}.")
            results = [
                each | {"result": "tested", "note": event["result"]} for each in answer["results"]
            ]
            print_results(answer | {"results": results}, output)
            return
    raise Failure(f"the test has had no outcome for {_TEST_SECONDS}s. Run `tidelog status`.")
