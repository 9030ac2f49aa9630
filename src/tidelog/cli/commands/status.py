import os
from http import HTTPStatus

import click

from tidelog.cli import options
from tidelog.cli.client import Client, Json, Refusal
from tidelog.cli.terminal import Failure, print_data, print_rows, say, warn
from tidelog.local.home import disk
from tidelog.local.home.access import api_access, local_home
from tidelog.local.home.folder import NATS, Home
from tidelog.shared.config import AGENT, GATEWAY, METRICS, ROUTER
from tidelog.shared.version import VERSION

_TIMEOUT_SECONDS = 5


@click.command(cls=options.Verb)
@options.output("json")
def status(output: str | None) -> None:
    """Show the health of NATS and each Tidelog service.

    Exits with 1 if any of them is not ready.
    """
    from tidelog.local.programs.nats_server import exposure_warnings
    from tidelog.local.supervision.readiness import UNKNOWN, not_ready, parts

    home = _own_home()
    report = _from_home(home) if home else _from_api()
    if output:
        print_data(report, output)
    else:
        _print_parts(parts(report))
        _print_nodes(report)
        _print_details(report)
    warn(
        f"{name} runs Tidelog {service['version']}, and this is {VERSION}."
        for name, service in report["services"].items()
        if service.get("version") not in (None, "", VERSION)
    )
    warn(exposure_warnings(home) if home else [])
    if home and (full := disk.full_message(home)):
        warn([f"{full}. Free some space, and Tidelog resumes automatically."])
    problems = not_ready(report)
    problems |= {name: "" for name, node in report.get("nodes", {}).items() if node["lacks"]}
    if home and not report["supervisor"]["pid"]:
        if any(map(home.pid, (NATS, *report["services"]))):
            warn(["the supervisor has died, so nothing restarts a service. Run `tidelog up`."])
        elif home.profile.first_host and AGENT in problems:
            raise Failure("this host's agent is not up. Run `tidelog up`.")
        elif NATS in problems and os.environ.get("TIDELOG_NATS_URL") in (None, home.nats_url):
            raise Failure("NATS is down, as Tidelog is not up. Run `tidelog up`.")
    if problems:
        causes = [name for name, problem in problems.items() if not problem.startswith(UNKNOWN)]
        # A further host that is down is named once, by its agent.
        causes = [
            n
            for n in causes
            if not n.startswith(f"{ROUTER}.") or n.replace(ROUTER, AGENT, 1) not in causes
        ]
        raise Failure(f"not ready: {', '.join(causes)}.")
    if broken := [
        f"{name}: {problem}."
        for name, service in report["services"].items()
        for problem in service["details"].get("names", ())
    ]:
        raise Failure("\n".join(broken))


def _own_home() -> Home | None:
    """The local home, if the API's address is its own. It can report even when the API is down."""
    if not os.environ.get("TIDELOG_API_URL", "").strip():
        return Home.open()
    return local_home(api_access())


def _from_home(home: Home) -> Json:
    from tidelog.local.supervision.readiness import home_status

    report = home_status(home, os.environ.get("TIDELOG_NATS_URL"))
    # Only the gateway knows about the other hosts.
    if report["services"].get(GATEWAY, {}).get("ready"):
        seen = _from_api()["services"]
        per_host = (f"{AGENT}.", f"{ROUTER}.")
        report["services"] |= {name: seen[name] for name in seen if name.startswith(per_host)}
    return report


def _from_api() -> Json:
    from tidelog.local.supervision.readiness import status_while_down, with_nats

    try:
        return with_nats(Client(retry_seconds=0).get("status", {}, timeout=_TIMEOUT_SECONDS))
    except Failure as failure:
        if isinstance(failure, Refusal) and failure.status == HTTPStatus.FORBIDDEN:
            raise
        return status_while_down(GATEWAY, failure.message)


def _print_parts(parts: dict[str, Json]) -> None:
    rows = [
        (name, str(part["pid"] or "-"), str(part.get("restarts", "-")), part["problem"] or "ready")
        for name, part in parts.items()
    ]
    print_rows([("NAME", "PID", "RESTARTS", "STATUS"), *rows])


def _print_nodes(report: Json) -> None:
    def active_services(node: str) -> str:
        services = report["services"].items()
        return ",".join(
            name
            for name, service in services
            if service["details"].get("host") == node and name.split(".")[0] not in {AGENT, ROUTER}
        )

    rows = [
        (
            name,
            f"{len(node['holds'])}/{len(node['holds'] + node['lacks'])}",
            active_services(name) or "-",
        )
        for name, node in report.get("nodes", {}).items()
    ]
    if rows:
        say()
        print_rows([("NODE", "STREAMS", "ACTS FOR"), *rows])


def _print_details(report: Json) -> None:
    if (position := report["log"]["position"]) is not None:
        say()
        say(f"The log is at position {position}.")
    details = report["services"].get(METRICS, {}).get("details", {})
    if samples := details.get("samples"):
        say(
            f"Samples: {samples['accepted']} accepted, in {details['series']} series; "
            f"{samples['rejected']} rejected."
        )
        for each in samples["rejections"]:
            say(f"  {each['count']} rejected, last at {each['last']}: {each['reason']}")
    if (sources := details.get("sources")) and sources["polled"]:
        say(f"Metric sources: {sources['polled']} polled, {sources['troubled']} in trouble.")
        for each in sources["troubles"]:
            say(f"  {each['resource']} in {each['namespace']}: {each['reason']}")
    for name, service in report["services"].items():
        if haproxy := service["details"].get("haproxy"):
            say(f"{name} drives HAProxy {haproxy['version']}, pid {haproxy['pid']}.")
        for resource, error in service["faults"].items():
            say(f"A fault in {name}, on {resource}: {error}")
