"""`rollout status`: a picture, redrawn in a terminal, or a line for each change in a pipe."""

import shutil
import sys
import time
from collections.abc import Iterator

import click

from tidelog.cli import options
from tidelog.cli.client import Client, Json
from tidelog.cli.terminal import Failure, aligned, print_data, safe, say

_POLL_SECONDS = 0.25
_PODS_SHOWN = 10
_MARKS = {"done": "✔", "current": "▶", "waiting": " ", "skipped": "-"}


@click.command(cls=options.Verb)
@options.resources("KIND/NAME")
@options.timeout("0", "How long to wait for the outcome.")
@click.option("--watch/--no-watch", "-w", default=True, help="Wait for the outcome, or look once.")
@click.option("--revision", type=int, metavar="N", help="Fail if another takes this one's place.")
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
    """Show its progress, and wait for the outcome.

    The exit status is 0 once the latest change is rolled out, and 1 if that is aborted, misses
    its progress deadline, or outlasts --timeout. A pause is waited out.
    """
    client, query = Client(), {"resource": options.one(words), "namespace": namespace}
    deadline, screen = time.monotonic() + timeout, _Screen(whole=not watch)
    progress = client.get("rollout", query)
    while True:
        name, phase = f"{progress['kind'].lower()}/{progress['name']}", progress["phase"]
        problem = ""
        if revision and progress["revision"] not in {None, revision}:
            problem = f"{name} is at revision {progress['revision']}, and not {revision}."
        elif phase == "Degraded":
            problem = f"{name}: {progress['message']}"
        elif phase != "Healthy" and time.monotonic() >= deadline:
            problem = f"{name} is still {phase} after {timeout:g}s. The rollout itself goes on."
        over = problem or phase == "Healthy" or not watch
        if not output:
            screen.show(progress)
        elif over:
            print_data(progress, output)
        if problem:
            raise Failure(problem)
        if over:
            return
        time.sleep(_POLL_SECONDS)
        # A restart of Tidelog does not end the rollout, so a script must not hear that it failed.
        progress = client.poll("rollout", query, until=deadline)


class _Screen:
    def __init__(self, *, whole: bool) -> None:
        self._whole = whole
        self._shown: list[str] = []

    def show(self, progress: Json) -> None:
        live = sys.stdout.isatty() and not self._whole
        lines = list(_picture(progress)) if live or self._whole else [_headline(progress)]
        if live:
            # A line that wraps or scrolls away could not be drawn over.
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


def _picture(progress: Json) -> Iterator[str]:
    yield f"{progress['kind']}/{progress['name']} ({progress['strategy']})"
    yield _headline(progress)
    if progress["steps"]:
        yield (
            f"Traffic to the latest version: {progress['actualWeight']:g}% "
            f"(wanted: {progress['setWeight']:g}%)"
        )
        yield ""
    for number, step in enumerate(progress["steps"], 1):
        yield f"{_MARKS[step['state']]} {number}. {step['action']}"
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
