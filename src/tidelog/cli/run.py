import os
import re
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import click

from tidelog.cli.up import PORT
from tidelog.local.home import HAPROXY, HOST_NAME, NATS, Home
from tidelog.local.ports import LOOPBACK
from tidelog.shared.config import SERVICES, AgentConfig, GatewayConfig


def _nats_url(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    try:
        urls = [urlsplit(url) for url in given.split(",")] if given else []
        if all(url.scheme in ("nats", "tls") and url.hostname and url.port != 0 for url in urls):
            return given
    except ValueError:
        pass
    # The URL is left out, as it may hold a password.
    raise click.BadParameter("write it as nats://[USER:PASSWORD@]HOST[:PORT].")


def _host(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given and not re.match(HOST_NAME, given):
        raise click.BadParameter(f"{given!r} is not a DNS name in lower case, such as web-1.")
    return given


def _labels(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [pair for text in given for pair in text.split(",") if pair]
    for pair in pairs:
        if not re.fullmatch(r"[\w./-]+=[\w.-]*", pair, re.ASCII):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE, such as disk=ssd.")
    return dict(pair.split("=") for pair in pairs)


def _port_range(_: click.Context, __: click.Parameter, given: str | None) -> range | None:
    if not given:
        return None
    ends = re.fullmatch(r"([0-9]{1,5})-([0-9]{1,5})", given)
    if not ends or not 0 < int(ends[1]) <= int(ends[2]) <= 65535:
        raise click.BadParameter(f"{given!r} is not a range of ports, such as 30000-30019.")
    return range(int(ends[1]), int(ends[2]) + 1)


_option = partial(click.option, show_envvar=True)


@click.command()
@click.argument(
    "services",
    metavar="SERVICE...",
    nargs=-1,
    required=True,
    type=click.Choice([*SERVICES, NATS, HAPROXY]),
)
@_option(
    "--nats-url",
    envvar="TIDELOG_NATS_URL",
    callback=_nats_url,
    help="Give one that holds a password by the variable, where `ps` cannot show it. "
    "Without a password it gets the home's.  [default: the home's NATS]",
)
@_option("--host", envvar="TIDELOG_HOST", callback=_host, help="This host's name.")
@_option("--address", envvar="TIDELOG_ADDRESS", default=LOOPBACK, help="Where its pods listen.")
@_option("--zone", envvar="TIDELOG_ZONE", help="This host's zone.")
@_option(
    "--label",
    "labels",
    envvar="TIDELOG_LABELS",
    multiple=True,
    callback=_labels,
    metavar="KEY=VALUE",
    help="A label of this host, for nodeSelector.",
)
@_option(
    "--listen", envvar="TIDELOG_LISTEN", default=LOOPBACK, help="Where the API or NATS listens."
)
@_option("--api-port", envvar="TIDELOG_API_PORT", type=PORT, help="The API's port.")
@_option("--nats-port", envvar="TIDELOG_NATS_PORT", type=PORT, help="The home's NATS's port.")
@_option(
    "--service-ports",
    envvar="TIDELOG_SERVICE_PORTS",
    callback=_port_range,
    metavar="FIRST-LAST",
    help="HAProxy has a container of its own, which publishes these ports.",
)
@_option(
    "--ready-file",
    envvar="TIDELOG_READY_FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Touch this file every second while ready.",
)
@click.option("--supervise", is_flag=True, help="Run in a child process, restarted if it dies.")
def run(
    *,
    services: tuple[str, ...],
    nats_url: str | None,
    host: str | None,
    address: str,
    zone: str | None,
    labels: dict[str, str],
    listen: str,
    api_port: int | None,
    nats_port: int | None,
    service_ports: range | None,
    ready_file: Path | None,
    supervise: bool,
) -> None:
    """Run services against an existing NATS.

    This is for Compose, systemd and further hosts. The services share one process: registry,
    metrics, alarms, policy, rollout-controller, group-manager, agent, router, gateway.

    `run nats`, alone, becomes the home's nats-server. `run haproxy`, alone, keeps HAProxy
    running for a router that has --service-ports.
    """
    names = tuple(dict.fromkeys(services))
    for program in (NATS, HAPROXY):
        if program in names and (len(names) > 1 or supervise):
            raise click.UsageError(f"{program} runs alone, and without --supervise.")
    home = Home.prepare(nats_port=nats_port, api_port=api_port)
    if NATS in names:
        _run_nats(home, listen)

    from tidelog.local import haproxy

    if HAPROXY in names:
        haproxy.supervise(home, ready_file)
        return

    from tidelog.local.process import Setup, serve, serve_supervised

    profile = home.profile
    host = host or profile.host
    setup = Setup(
        home.signed_in(nats_url),
        AgentConfig(host, home.agent_directory, address, zone, labels),
        GatewayConfig(
            api_port or profile.api_port,
            os.environ.get("TIDELOG_TOKEN") or profile.token,
            profile.metrics_token,
            listen,
            local_host=host,
        ),
        haproxy.router_config(home, host, address, service_ports),
        ready_file,
    )
    (serve_supervised if supervise else serve)(names, setup)


def _run_nats(home: Home, listen: str) -> None:
    from tidelog.local.nats_server import become_nats_server
    from tidelog.local.ports import require_free
    from tidelog.local.programs import find_nats_server

    # A second server would open the log's files before it found its port taken.
    require_free(home.profile.nats_port, "NATS", "TIDELOG_NATS_PORT")
    become_nats_server(find_nats_server(), home, listen, log_to_file=False)
