"""`tidelog why` with no argument: whatever is wrong."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click

from tidelog.cli.api.history_sources import history_client
from tidelog.cli.client import Client, Json, Refusal
from tidelog.cli.terminal import Failure, safe, wrapped
from tidelog.shared.model.common.formatting import age


def read_problems(at: str | None, export: Path | None, namespace: str | None) -> Json:
    answer = (
        history_client(export).get("problems", {"at": at}) if at or export else _current_problems()
    )
    if namespace:
        answer["problems"] = [p for p in answer["problems"] if p["namespace"] in {namespace, ""}]
    return answer


def _current_problems() -> Json:
    try:
        return Client(retry_seconds=2).get("problems", {})
    except Refusal:
        raise
    except Failure as failure:
        # Read the home's log, if there is one. A gateway that is down is listed first.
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
        yield from wrapped(problem["message"], width, "  ", "  ")
        yield f"  Next: {safe(problem['command'])}"
