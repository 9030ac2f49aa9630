import json
from pathlib import Path

import click

from tidelog.cli import options
from tidelog.cli.api.changes import upload_paths
from tidelog.cli.api.history_sources import history_client
from tidelog.cli.simulation.options import pod_capacity_option, report_option
from tidelog.cli.simulation.progress import progress_bar
from tidelog.cli.simulation.report import listed, present
from tidelog.cli.terminal import Failure, warn


@click.command("what-if", cls=options.Verb)
@options.files(required=True)
@options.stack
@options.parameters
@click.option(
    "--since",
    metavar="WHEN",
    callback=options.check_when,
    help="Start: a log position, RFC 3339 time or age.  [default: the last hour recorded]",
)
@click.option(
    "--until",
    metavar="WHEN",
    callback=options.check_when,
    help="End, in the same forms as --since.",
)
@click.option(
    "--without",
    multiple=True,
    metavar="KIND/NAME",
    help="Simulate without this resource. May be repeated.",
)
@pod_capacity_option("The load that one pod can handle, in the unit of the metric that scales it.")
@report_option
@options.export
@options.namespace
@options.output("json")
def what_if(
    *,
    paths: tuple[str, ...],
    stack: str | None,
    parameters: dict[str, str],
    since: str | None,
    until: str | None,
    without: tuple[str, ...],
    pod_capacity: float | None,
    report: Path | None,
    export: Path | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Try changed manifests against recorded history.

    Shows how they would have scaled, next to what really happened. Nothing is changed.

    \b
    Example:
      tidelog what-if -f web.yaml --since 6h --report report.html
    """
    if str(export) == "-" and "-" in paths:
        raise click.UsageError("Only one of -f and --from can be standard input.")
    body, result = upload_paths(paths, parameters), None
    query = {"since": since, "until": until, "without": without, "podCapacity": pod_capacity}
    query |= {"namespace": namespace, "stack": stack, "progress": True}
    with progress_bar() as progress:
        for update in map(json.loads, history_client(export).lines("what-if", query, body)):
            progress(update.get("progress", 1))
            result = update.get("result")
    if result is None:
        raise Failure("the gateway's response was cut short. Try again.")
    warn(result["warnings"])
    outcomes = {"actual": result["actual"], "proposed": result["proposed"]}
    present(result, outcomes, f"What if: {listed(*paths)}", report, output)
