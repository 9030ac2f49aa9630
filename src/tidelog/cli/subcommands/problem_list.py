"""`tidelog why` with no argument: whatever is wrong."""

import textwrap
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click

from tidelog.cli.api.history_sources import history_client
from tidelog.cli.client import Client, Json, Refusal
from tidelog.cli.terminal import Failure, safe
from tidelog.shared.model.common.formatting import age


def read_problems(at: str | None, export: Path | None, namespace: str | None) -> Json:
    answer = history_client(export).get("problems", {"at": at}) if at or export else _present()
    if namespace:
        answer["problems"] = [p for p in answer["problems"] if p["namespace"] in {namespace, ""}]
    return answer


def _present() -> Json:
    try:
        return Client(retry_seconds=2).get("problems", {})
    except Refusal:
        raise
    except Failure as failure:
        # Read the home's log, if there is one. That the gateway is down is the worst problem.
        answer = history_client(None).get("problems", {})
        down = {
            "resource": "Tidelog/gateway",
            "namespace": "",
            "reason": "PartDown",
            "severity": "critical",
            "since": answer["time"],
            "message": f"The gateway is down: {failure.message}",
            "command": "tidelog status",
            "event": None,
        }
        others = (each for each in answer["problems"] if each["resource"] != down["resource"])
        return answer | {"problems": [down, *others]}


def problem_lines(answer: Json, width: int) -> Iterator[str]:
    if not answer["problems"]:
        yield "No problems."
    now = datetime.fromisoformat(answer["time"])
    for number, problem in enumerate(answer["problems"]):
        if number:
            yield ""
        colour = "red" if problem["severity"] == "critical" else "yellow"
        reason = click.style(problem["reason"], fg=colour, bold=True)
        where = f" in {problem['namespace']}" if problem["namespace"] else ""
        lasted = age((now - datetime.fromisoformat(problem["since"])).total_seconds())
        yield f"{reason}  {click.style(safe(problem['resource']), bold=True)}{where}, for {lasted}"
        yield from textwrap.wrap(
            safe(problem["message"]),
            max(width, 40),
            initial_indent="  ",
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        yield f"  Next: {safe(problem['command'])}"
