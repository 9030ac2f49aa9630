import socket
import sys
from urllib.parse import urlsplit

import click
from msgspec.structs import replace

from tidelog.cli.hosting import host_options, ingress_options
from tidelog.cli.terminal import say, warn
from tidelog.local.home.folder import Home
from tidelog.local.home.ports import require_own
from tidelog.local.home.profile import host_name


def _servers(_: click.Context, __: click.Parameter, given: str) -> tuple[tuple[str, ...], int]:
    addresses, ports = zip(*map(_server, given.split(",")), strict=True)
    if len(set(ports)) > 1:
        raise click.BadParameter("every node of a cluster has the same port.")
    return addresses, ports[0]


def _server(given: str) -> tuple[str, int]:
    try:
        url = urlsplit(f"//{given}")
        if url.hostname and url.port and url.netloc == given and "@" not in given:
            return host_options.read_address(url.hostname), url.port
    except ValueError:
        pass
    raise click.BadParameter("write it as ADDRESS:PORT, as `tidelog invite` prints it.")


@click.command()
@click.argument("server", callback=_servers)
@click.option(
    "--token",
    envvar="TIDELOG_JOIN_TOKEN",
    show_envvar=True,
    required=True,
    help="The token from `tidelog invite`. Use - to read it from standard input.",
)
@click.option(
    "--name",
    callback=host_options.check_name,
    help="This host's name.  [default: the machine's hostname]",
)
@host_options.address(
    help="Address that this host's pods listen on.  [default: the one that reaches SERVER]"
)
@host_options.zone()
@host_options.labels()
@click.option(
    "--router", is_flag=True, help="Serve Services and Ingresses here too. The setting is saved."
)
@ingress_options.options
def join(
    *,
    server: tuple[tuple[str, ...], int],
    token: str,
    name: str | None,
    address: str | None,
    zone: str | None,
    labels: dict[str, str] | None,
    router: bool,
    ingress_address: str | None,
    http_port: int | None,
    https_port: int | None,
) -> None:
    """Add this machine as a host to an existing Tidelog.

    Run `tidelog invite` on the first host to get the full command. It starts an agent here, which
    runs pods. After that, `up`, `down` and `status` on this machine apply to the agent.

    \b
    Example:
      tidelog join ADDRESS:PORT --token TOKEN --zone rack-2
    """
    from tidelog.local.home.logs import log_only_errors
    from tidelog.local.hosts import joining
    from tidelog.local.supervision import control

    log_only_errors()
    first = joining.read_token(sys.stdin.readline() if token == "-" else token, *server)  # noqa: S105
    earlier = joining.joined_home()
    name = name or (earlier.profile.host if earlier else host_name(socket.gethostname()))
    route = joining.own_address(first)
    address = address or (earlier.profile.address if earlier else route)
    require_own(address)
    first, warnings = joining.check_join(first, name, earlier)
    warn(warnings)

    home = Home.prepare()
    profile = replace(
        home.profile, host=name, first_host=first, router=router or home.profile.router
    )
    ingress = ingress_options.read(ingress_address, http_port, https_port, kept=profile.ingress)
    control.change(home, replace(profile, ingress=ingress).with_location(address, zone, labels))
    control.start()
    say(f"Host {name} has joined, at {address}, with its home in {home.path}.")
    say("To bring it back after a reboot, see `tidelog systemd`.")
