import json
from base64 import b64encode
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tidelog.cli import options
from tidelog.cli.api.history_sources import history_client
from tidelog.cli.client import FILES, Body
from tidelog.cli.simulation.options import pod_capacity_option, proposal_option, report_option
from tidelog.cli.simulation.progress import progress_bar
from tidelog.cli.simulation.report import listed, present, present_comparison
from tidelog.cli.terminal import Failure, warn

if TYPE_CHECKING:
    from tidelog.shared.dialects.reader import ManifestFile


@click.command("what-if", cls=options.Verb)
@options.files(required=False)
@proposal_option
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
    proposals: tuple[str, ...],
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
    Examples:
      tidelog what-if -f web.yaml --since 6h --report report.html
      tidelog what-if --proposal cpu-60.yaml --proposal cpu-80.yaml --since 6h
    """
    from tidelog.cli.simulation.proposals import read_proposals

    if str(export) == "-" and "-" in paths:
        raise click.UsageError("Only one of -f and --from can be standard input.")
    files, stack, namespace = read_proposals(paths, proposals, parameters, stack, namespace)
    body, result = _body(files, parameters), None
    query = {"since": since, "until": until, "without": without, "podCapacity": pod_capacity}
    query |= {"namespace": namespace, "stack": stack, "progress": True}
    with progress_bar() as progress:
        for update in map(json.loads, history_client(export).lines("what-if", query, body)):
            progress(update.get("progress", 1))
            result = update.get("result")
    if result is None:
        raise Failure("the gateway's response was cut short. Try again.")
    warn(result["warnings"])
    title = f"What if: {listed(*paths, *proposals)}"
    if proposals:
        present_comparison(result, title, report, output)
    else:
        outcomes = {"actual": result["actual"], "proposed": result["proposed"]}
        present(result, outcomes, title, report, output)


def _body(files: dict[str, list["ManifestFile"]], parameters: dict[str, str]) -> Body:
    """The body of a what-if. Each file says which proposal it is of."""
    listed = [
        {"name": file.name, "data": b64encode(file.data).decode()}
        | ({"proposal": name} if name else {})
        for name, own in files.items()
        for file in own
    ]
    return Body.of({"files": listed, "parameters": parameters}, FILES)
