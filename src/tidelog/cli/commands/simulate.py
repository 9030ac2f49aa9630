from contextlib import closing
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from tidelog.cli import arguments, options
from tidelog.cli.client import Json
from tidelog.cli.simulation.options import pod_capacity_option, proposal_option, report_option
from tidelog.cli.simulation.progress import progress_bar
from tidelog.cli.simulation.report import listed, present, present_comparison
from tidelog.cli.terminal import Failure, warn
from tidelog.services.replay.when import parse_duration_option

if TYPE_CHECKING:
    from tidelog.services.replay.simulation.demand import WorkloadName
    from tidelog.services.replay.simulation.simulate import Scenario
    from tidelog.services.replay.simulation.traces import Hints, Trace
    from tidelog.shared.dialects.reader import Manifests
    from tidelog.shared.model.common.series import SeriesName


def _seconds(_ctx: click.Context, _param: click.Parameter, text: str) -> float:
    try:
        return parse_duration_option(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _zone(_ctx: click.Context, _param: click.Parameter, name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise click.BadParameter(f"{name!r} is not a time zone, such as Europe/Berlin") from None


@click.command(cls=options.Verb)
@options.files(required=False)
@proposal_option
@options.stack
@options.parameters
@click.option(
    "--trace",
    required=True,
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    metavar="CSV",
    help="A CSV file of times and values, or - for standard input. A value lasts until the next.",
)
@click.option("--metric", metavar="NAME", help="Publish the trace's values as this metric.")
@click.option(
    "--metric-namespace", metavar="NS", help="The metric's namespace.  [default: default]"
)
@click.option(
    "-d",
    "--dimension",
    multiple=True,
    metavar="KEY=VALUE",
    help="A dimension of the metric. May be repeated.",
)
@click.option(
    "--demand", metavar="KIND/NAME", help="Treat the values as this workload's total load."
)
@pod_capacity_option("The load that takes one pod to 100% of its CPU.")
@click.option(
    "--start-delay",
    default="30s",
    show_default=True,
    callback=_seconds,
    metavar="DURATION",
    help="How long a new pod takes to be ready.",
)
@click.option("--column", metavar="TITLE|N", help="The column of values, if there are several.")
@click.option(
    "--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read a date such as 01/02/2026."
)
@click.option(
    "--decimal",
    type=click.Choice(["point", "comma"]),
    help="The decimal separator, for a number such as 1,234.",
)
@click.option(
    "--time-zone",
    default="UTC",
    show_default=True,
    callback=_zone,
    metavar="ZONE",
    help="Time zone of the times that have no offset.",
)
@report_option
@options.namespace
@options.output("json")
def simulate(
    *,
    paths: tuple[str, ...],
    proposals: tuple[str, ...],
    stack: str | None,
    parameters: dict[str, str],
    trace: str,
    metric: str | None,
    metric_namespace: str | None,
    dimension: tuple[str, ...],
    demand: str | None,
    pod_capacity: float | None,
    start_delay: float,
    column: str | None,
    date_order: Literal["dmy", "mdy"] | None,
    decimal: Literal["point", "comma"] | None,
    time_zone: tzinfo,
    report: Path | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Simulate manifests under a load trace, in virtual time.

    Tidelog need not be running. Give either --metric, to replay the trace as a metric, or --demand,
    to treat it as a workload's total load. With --demand, CPU and request metrics depend on how
    many pods are ready, so scaling affects them.

    \b
    Examples:
      tidelog simulate -f web.yaml --trace day.csv --demand deploy/web --pod-capacity 50
      tidelog simulate -f workers.yaml --trace queue.csv --metric QueueDepth
      tidelog simulate --proposal a.yaml --proposal b.yaml --trace queue.csv --metric QueueDepth
    """
    from tidelog.cli.simulation.proposals import read_proposals
    from tidelog.services.replay.simulation.simulate import Scenario
    from tidelog.services.replay.simulation.traces import Hints
    from tidelog.shared.dialects.reader import read_manifests
    from tidelog.shared.model.config.resources import SettingsSpec

    if bool(metric) == bool(demand):
        raise click.UsageError("Give either --metric NAME or --demand KIND/NAME.")
    if demand and (not pod_capacity or metric_namespace or dimension):
        raise click.UsageError("--demand needs --pod-capacity, and takes no namespace or -d.")
    if trace == "-" and "-" in paths:
        raise click.UsageError("Only one of -f and --trace can be standard input.")
    files, stack, namespace = read_proposals(paths, proposals, parameters, stack, namespace)
    subject = (
        _workload(demand, namespace)
        if demand
        else _series(metric_namespace or "default", metric or "", dimension)
    )
    read = partial(
        read_manifests,
        namespace=namespace,
        settings=SettingsSpec(),
        stack=stack,
        parameters=parameters,
    )
    each = {name: read(own) for name, own in files.items()}
    warn(list(dict.fromkeys(line for manifests in each.values() for line in manifests.warnings)))
    if errors := dict.fromkeys(line for manifests in each.values() for line in manifests.errors):
        raise Failure(*errors)
    rows = _read(trace, Hints(column, date_order, decimal, time_zone))
    outcomes = _run(each, Scenario(rows, subject, pod_capacity, start_delay))
    title = f"Simulation: {listed(*paths, *proposals)} under {listed(trace)}"
    if proposals:
        named = [{"name": name, **outcome} for name, outcome in outcomes.items()]
        present_comparison({"proposals": named}, title, report, output)
    else:
        present(outcomes[""], {"simulated": outcomes[""]}, title, report, output)


def _run(proposals: dict[str, "Manifests"], scenario: "Scenario") -> dict[str, Json]:
    from tidelog.local.home.logs import log_only_errors
    from tidelog.services.replay.simulation import simulate as simulation
    from tidelog.services.replay.simulation.parallel import on_all_cores
    from tidelog.services.replay.simulation.simulator import CannotSimulate
    from tidelog.shared.model.log.codec import plain

    log_only_errors()
    runs = [partial(simulation.simulate, each.documents, scenario) for each in proposals.values()]
    outcomes = {}
    with progress_bar() as progress, closing(on_all_cores(runs, progress)) as results:
        for (name, manifests), result in zip(proposals.items(), results, strict=True):
            if isinstance(result, CannotSimulate):
                errors = map(manifests.locate, result.errors)
                raise Failure(*(f"with {name}: {error}" if name else error for error in errors))
            outcomes[name] = plain(result)
    return outcomes


def _workload(word: str, namespace: str | None) -> "WorkloadName":
    from tidelog.services.replay.simulation.demand import WorkloadName
    from tidelog.shared.model.base import Target
    from tidelog.shared.model.kinds import find_kind

    kind, _, name = arguments.one([word]).partition("/")
    try:
        return WorkloadName(namespace or "default", Target(find_kind(kind).name, name))
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _series(namespace: str, name: str, pairs: tuple[str, ...]) -> "SeriesName":
    from tidelog.shared.model.common.series import SeriesName

    dimensions = arguments.pairs(pairs, "-d")
    if not "".join([namespace, name, *dimensions, *dimensions.values()]).isprintable():
        raise click.UsageError("A metric's name and dimensions cannot have control characters.")
    return SeriesName(namespace, name, dimensions)


def _read(path: str, hints: "Hints") -> "Trace":
    from tidelog.services.replay.simulation.csv_values import BadTrace
    from tidelog.services.replay.simulation.traces import LARGEST_BYTES, read_trace

    name = "<stdin>" if path == "-" else click.format_filename(path)
    try:
        with click.open_file(path, "rb") as file:
            return read_trace(file.read(LARGEST_BYTES + 1), hints)
    except OSError as error:
        raise Failure(f"{name} cannot be read: {error.strerror}.") from None
    except BadTrace as error:
        where = f"{name}:{error.line}" if error.line else name
        raise Failure(f"{where}: {error}.") from None
