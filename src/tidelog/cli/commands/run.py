import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import click

from tidelog.cli.hosting import acme_options, host_options, https_options, ingress_options
from tidelog.cli.hosting.host_options import PORT, env_option
from tidelog.local.home.folder import HAPROXY, NATS, Home
from tidelog.local.home.ports import LOOPBACK
from tidelog.shared.config import SERVICES, GatewayConfig


def _nats_url(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    try:
        urls = [urlsplit(url) for url in given.split(",")] if given else []
        if all(url.scheme in ("nats", "tls") and url.hostname and url.port != 0 for url in urls):
            return given
    except ValueError:
        pass
    # The URL is left out, as it may hold a password.
    raise click.BadParameter("write it as nats://[USER:PASSWORD@]HOST[:PORT].")


def _port_range(_: click.Context, __: click.Parameter, given: str | None) -> range | None:
    if not given:
        return None
    ends = re.fullmatch(r"([0-9]{1,5})-([0-9]{1,5})", given)
    if not ends or not 0 < int(ends[1]) <= int(ends[2]) <= 65535:
        raise click.BadParameter(f"{given!r} is not a range of ports, such as 30000-30019.")
    return range(int(ends[1]), int(ends[2]) + 1)


@click.command()
@click.argument(
    "services",
    metavar="SERVICE...",
    nargs=-1,
    required=True,
    type=click.Choice([*SERVICES, NATS, HAPROXY]),
)
@env_option(
    "--nats-url",
    envvar="TIDELOG_NATS_URL",
    callback=_nats_url,
    help="The NATS server. If the URL has a password, use the environment variable to hide it "
    "from `ps`. If it has none, the home's password is used.  [default: the home's NATS]",
)
@env_option(
    "--host", envvar="TIDELOG_HOST", callback=host_options.check_name, help="This host's name."
)
@host_options.address(
    envvar="TIDELOG_ADDRESS", show_envvar=True, help="Address that this host's pods listen on."
)
@host_options.zone(envvar="TIDELOG_ZONE", show_envvar=True)
@host_options.labels(envvar="TIDELOG_LABELS", show_envvar=True)
@host_options.cluster()
@env_option(
    "--listen",
    envvar="TIDELOG_LISTEN",
    default=LOOPBACK,
    help="Address that the API or NATS listens on.",
)
@env_option(
    "--api-port", envvar="TIDELOG_API_PORT", type=PORT, help="Port for the API to listen on."
)
@env_option(
    "--nats-port", envvar="TIDELOG_NATS_PORT", type=PORT, help="Port of the home's NATS server."
)
@env_option(
    "--service-ports",
    envvar="TIDELOG_SERVICE_PORTS",
    callback=_port_range,
    metavar="FIRST-LAST",
    help="The ports that HAProxy's container publishes, if it runs in a separate one.",
)
@env_option(
    "--ready-file",
    envvar="TIDELOG_READY_FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Touch this file every second while ready.",
)
@https_options.options
@ingress_options.options
@acme_options.options
@click.option(
    "--supervise", is_flag=True, help="Run in a child process, restarted if it dies or hangs."
)
def run(
    *,
    services: tuple[str, ...],
    nats_url: str | None,
    host: str | None,
    address: str | None,
    zone: str | None,
    labels: dict[str, str] | None,
    cluster_file: Path | None,
    listen: str,
    api_port: int | None,
    nats_port: int | None,
    service_ports: range | None,
    ready_file: Path | None,
    https: str | None,
    tls_certificate: Path | None,
    tls_key: Path | None,
    ingress_address: str | None,
    http_port: int | None,
    https_port: int | None,
    acme: str | None,
    acme_email: str | None,
    supervise: bool,
) -> None:
    """Run individual services against an existing NATS.

    This is for Docker Compose, or your own NATS server; otherwise use `tidelog up`. Unlike `kubectl
    run`, it does not start a pod. The services that you name share one process: registry, metrics,
    alarms, policy, rollout-controller, group-manager, agent, router, gateway.

    `run nats` runs the home directory's nats-server. `run haproxy` runs HAProxy for a router that
    has --service-ports. Neither can be combined with other services.

    \b
    Example:
      tidelog run registry gateway --nats-url nats://127.0.0.1:4222
    """
    names = tuple(dict.fromkeys(services))
    for program in (NATS, HAPROXY):
        if program in names and (len(names) > 1 or supervise):
            raise click.UsageError(f"{program} runs alone, and without --supervise.")
    home = Home.prepare(nats_port=nats_port, api_port=api_port)
    if cluster_file:
        from tidelog.local.hosts.cluster import configure_node

        home = configure_node(home, cluster_file, address)
    if NATS in names:
        _run_nats(home, listen)

    from tidelog.local.programs import haproxy

    if HAPROXY in names:
        haproxy.supervise(home, ready_file)
        return

    from tidelog.local.supervision.run_services import Setup, serve_supervised, serve_watched

    profile = home.profile.with_location(address, zone, labels)
    host = host or profile.host
    ingress = ingress_options.read(ingress_address, http_port, https_port, kept=profile.ingress)
    setup = Setup(
        home.with_credentials(nats_url),
        replace(Home(home.path, profile).agent, host=host),
        GatewayConfig(
            api_port or profile.api_port,
            os.environ.get("TIDELOG_TOKEN") or profile.token,
            profile.metrics_token,
            listen,
            local_host=host,
            https=https_options.read(https, tls_certificate, tls_key, kept=None),
            nats_port=nats_port or profile.nats_port,
        ),
        replace(
            haproxy.router_config(home, host, profile.address, service_ports),
            ingress=ingress,
            acme=acme_options.read(acme, acme_email, kept=None),
        ),
        ready_file,
        None if nats_url else home.authority,
        home.position_file(home.with_credentials(nats_url)),
    )
    (serve_supervised if supervise else serve_watched)(names, setup)


def _run_nats(home: Home, listen: str) -> None:
    from tidelog.local.home.ports import require_free
    from tidelog.local.programs import node_version
    from tidelog.local.programs.lookup import find_nats_server
    from tidelog.local.programs.nats_server import (
        become_nats_server,
        keep_certificate_fresh,
    )
    from tidelog.local.supervision.nats_probe import NatsProbe
    from tidelog.local.supervision.watchdog import watch_this_process

    # A second server would open the log's files before it found its port taken.
    require_free(home.profile.nats_port, "NATS", "TIDELOG_NATS_PORT")
    if home.join_listener:
        keep_certificate_fresh(home)
    program = node_version.find_server(home) if home.profile.cluster else find_nats_server()
    watch_this_process(NATS, NatsProbe(home, listen))
    become_nats_server(program, home, listen, log_to_file=False)
