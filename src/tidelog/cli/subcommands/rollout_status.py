"""`rollout status`: redraws the progress in a terminal, or prints a line per change in a pipe."""

import shutil
import sys
import time
from collections.abc import Iterator

import click

from tidelog.cli import arguments, options
from tidelog.cli.client import Client, Json
from tidelog.cli.terminal import Failure, aligned, print_data, safe, say

_POLL_SECONDS = 0.25
_PODS_SHOWN = 10
_MARKS = {"done": "✔", "current": "▶", "waiting": " ", "skipped": "-"}


@click.command(cls=options.Verb)
@options.resources("KIND/NAME")
@options.timeout("0", "How long to wait.")
@click.option(
    "--watch/--no-watch",
    "-w",
    default=True,
    help="Wait for the rollout to finish, or print its status once.",
)
@click.option("--revision", type=int, metavar="N", help="Fail if the latest revision is not N.")
@options.namespace
@options.output("json")
def status(
    *,
    words: tuple[str, ...],
    timeout: float,
    watch: bool,
    revision: int | None,
    namespace: str | None,
    output: str | None,
) -> None:
    """Show a rollout's progress, and wait for it to finish.

    Exits with 0 once the latest revision is rolled out, and with 1 if the rollout is aborted,
    misses its progress deadline, or takes longer than --timeout. It keeps waiting while the rollout
    is paused, unless the workload is scaled to zero and nothing would wake it.

    \b
    Example:
      tidelog rollout status deploy/web --timeout 5m
    """
    client, query = Client(), {"resource": arguments.one(words), "namespace": namespace}
    deadline, screen = time.monotonic() + timeout, _Screen(print_once=not watch)
    progress = first = client.get("rollout", query)
    while True:
        name, phase = f"{progress['kind'].lower()}/{progress['name']}", progress["phase"]
        # As with kubectl, there is nothing to wait for in a workload that a user scaled to zero.
        settled = phase == "Healthy" or (phase == "Paused" and progress.get("scaledToZero"))
        problem = ""
        if revision and progress["revision"] not in {None, revision}:
            problem = f"{name} is at revision {progress['revision']}, and not {revision}."
        elif phase == "Degraded":
            problem = f"{name}: {progress['message']}"
        elif progress.get("cancelled") and not first.get("cancelled"):
            problem = f"{name}: its instance refresh was cancelled or rolled back."
        elif not settled and time.monotonic() >= deadline:
            problem = f"{name} is still {phase} after {timeout:g}s. The rollout continues."
        finished = problem or settled or not watch
        if not output:
            screen.show(progress)
        elif finished:
            print_data(progress, output)
        if problem:
            raise Failure(problem)
        if finished:
            return
        time.sleep(_POLL_SECONDS)
        # The rollout survives a restart of Tidelog, so retry instead of reporting a failure.
        progress = client.poll("rollout", query, until=deadline)


class _Screen:
    def __init__(self, *, print_once: bool) -> None:
        self._print_once = print_once
        self._shown: list[str] = []

    def show(self, progress: Json) -> None:
        live = sys.stdout.isatty() and not self._print_once
        lines = list(_full_view(progress)) if live or self._print_once else [_headline(progress)]
        if live:
            # Clip to the terminal: a line that wraps or scrolls off cannot be redrawn.
            columns, rows = shutil.get_terminal_size()
            lines = [safe(line)[: columns - 1] for line in lines[: rows - 1]]
        if lines == self._shown:
            return
        if live and self._shown:
            click.echo(f"\x1b[{len(self._shown)}F\x1b[J", nl=False)
        for line in lines:
            say(line)
        self._shown = lines


def _headline(progress: Json) -> str:
    return f"{progress['phase']}: {progress['message']}"


def _full_view(progress: Json) -> Iterator[str]:
    yield f"{progress['kind']}/{progress['name']} ({progress['strategy']})"
    yield _headline(progress)
    if progress["steps"]:
        yield (
            f"Traffic to the latest version: {progress['actualWeight']:g}% "
            f"(wanted: {progress['setWeight']:g}%)"
        )
        yield ""
    for number, step in enumerate(progress["steps"], 1):
        mark = "✖" if step.get("failed") else _MARKS[step["state"]]
        yield f"{mark} {number}. {step['action']}"
    for run in progress["analysisRuns"]:
        yield f"  AnalysisRun/{run['name']} {run['phase']}: {run['summary']}"
    yield ""
    yield from aligned(_tree(progress["revisions"]), gap=2)


def _tree(revisions: list[Json]) -> Iterator[list[str]]:
    for each in revisions:
        if each["pods"] or each["role"] != "old":
            available = f"{each['availableReplicas']}/{each['replicas']} available"
            yield [f"revision {each['revision']}: {each['replicaSet']}", each["role"], available]
            rows = [
                [pod["name"], pod["status"], "ready" if pod["ready"] else "not ready"]
                for pod in each["pods"][:_PODS_SHOWN]
            ]
            if more := len(each["pods"]) - len(rows):
                rows.append([f"and {more} more", "", ""])
            for number, (name, *rest) in enumerate(rows, 1):
                yield [f"{'└─' if number == len(rows) else '├─'} {name}", *rest]
