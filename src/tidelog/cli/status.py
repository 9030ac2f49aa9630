import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from tidelog.local.access import api_access
from tidelog.local.home import Home, NoHome


@click.command()
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON.")
def status(output: str | None) -> None:
    """Show how NATS and each service are doing.

    The exit status is 1 if any of them is not ready.
    """
    from tidelog.local.readiness import api_status, home_status, not_ready

    home = _own_home()
    if home:
        report = home_status(home, os.environ.get("TIDELOG_NATS_URL"))
    else:
        report = api_status(api_access())
    lines = [json.dumps(report, indent=2)] if output else map(_printable, _lines(report))
    click.echo("\n".join(lines))
    problems = not_ready(report)
    if home and not report["supervisor"]["pid"]:
        if any(map(home.pid, ("nats", *report["services"]))):
            click.echo("Warning: the supervisor has died. Run `tidelog up` again.", err=True)
        elif "nats" in problems and "TIDELOG_NATS_URL" not in os.environ:
            raise click.ClickException("NATS is down, as Tidelog is not up. Run `tidelog up`.")
    if problems:
        causes = [name for name, why in problems.items() if not why.startswith("unknown")]
        raise click.ClickException(f"Not ready: {_printable(', '.join(causes))}.")


def _own_home() -> Home | None:
    """A home can say more than its API, so it is asked even after `eval "$(tidelog env)"`."""
    if not os.environ.get("TIDELOG_API_URL", "").strip():
        return Home.open()
    access = api_access()
    with suppress(NoHome):
        home = Home.open()
        if (home.api_url, home.profile.token) == (access.url, access.token):
            return home
    return None


def _lines(report: dict[str, Any]) -> Iterator[str]:
    parts = {"nats": report["nats"], **report["services"]}
    width = max(map(len, parts))
    yield f"{'NAME':{width}}   {'PID':7}   RESTARTS   STATUS"
    for name, part in parts.items():
        state = "ready" if part["ready"] else part["problem"]
        yield f"{name:{width}}   {part['pid'] or '-':<7}   {part.get('restarts', '-'):<8}   {state}"
    if (position := report["log"]["position"]) is not None:
        yield from ("", f"The log is at position {position}.")
    details = report["services"]["metrics"]["details"]
    if samples := details.get("samples"):
        yield (
            f"Samples: {samples['accepted']} accepted, {samples['rejected']} rejected, "
            f"in {details['series']} series."
        )
        for kind in samples["rejections"]:
            yield f"  {kind['count']} rejected: {kind['reason']}. Last: {kind['last']}"
    for name, service in report["services"].items():
        for resource, error in service["faults"].items():
            yield f"A fault in {name}, on {resource}: {error}"


def _printable(line: str) -> str:
    """A publisher's text must not be able to drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)
