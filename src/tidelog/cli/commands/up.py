import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import click
from msgspec.structs import replace

from tidelog.cli.hosting import acme_options, host_options, https_options, ingress_options
from tidelog.cli.hosting.host_options import PORT
from tidelog.cli.hosting.program_name import program_name
from tidelog.local.home.folder import SUPERVISOR, Home
from tidelog.local.home.ports import LOOPBACK
from tidelog.local.supervision import restarts
from tidelog.shared.ports import endpoint, listens

_USUAL_START_SECONDS = 3


@click.command()
@click.option("-d", "--detach", is_flag=True, help="Run in the background, and return once ready.")
@click.option("--one-process", is_flag=True, help="Run every service in one process.")
@click.option(
    "--nats-port", type=PORT, envvar="TIDELOG_NATS_PORT", help="Port for NATS to listen on."
)
@click.option(
    "--api-port", type=PORT, envvar="TIDELOG_API_PORT", help="Port for the API to listen on."
)
@click.option(
    "--join-port", type=PORT, envvar="TIDELOG_JOIN_PORT", help="Port that other hosts join on."
)
@host_options.address(
    help="Address that pods listen on and other hosts join.  [default: as saved, or 127.0.0.1]"
)
@host_options.zone()
@host_options.labels()
@host_options.cluster()
@https_options.options
@ingress_options.options
@acme_options.options
@click.option("--keep-pods", is_flag=True, help="Leave the pods running on Ctrl-C or TERM.")
def up(
    *,
    detach: bool,
    one_process: bool,
    nats_port: int | None,
    api_port: int | None,
    join_port: int | None,
    address: str | None,
    zone: str | None,
    labels: dict[str, str] | None,
    cluster_file: Path | None,
    https: str | None,
    tls_certificate: Path | None,
    tls_key: Path | None,
    ingress_address: str | None,
    http_port: int | None,
    https_port: int | None,
    acme: str | None,
    acme_email: str | None,
    keep_pods: bool,
) -> None:
    """Start Tidelog on this machine.

    Starts a private NATS server and a process for each service, and restarts any that dies. All
    state is kept in the home directory, TIDELOG_HOME. Without --detach, Ctrl-C stops Tidelog and
    its pods. On a host that was added with `join`, it starts only the agent.

    The address, zone, labels, HTTPS and ACME settings are saved for next time. Changing them
    restarts the services, but not the pods.

    \b
    Examples:
      tidelog up --detach
      tidelog up --detach --address 10.0.0.1    # so that other hosts can join
    """
    from tidelog.local.supervision.control import change, launch

    if detach and keep_pods:
        raise click.UsageError("with --detach, give --keep-pods to `down`.")
    home = Home.prepare(nats_port=nats_port, api_port=api_port)
    if cluster_file:
        from tidelog.local.hosts.cluster import configure_node

        home = configure_node(home, cluster_file, address)
    profile = home.profile.with_location(address, zone, labels).with_join_listener(join_port)
    if profile.cluster and https not in (None, "off") and not tls_certificate:
        from tidelog.local.programs.nats_server import keep_certificate_fresh

        keep_certificate_fresh(home)
        tls_certificate = home.certificate_file
    served = https_options.read(https, tls_certificate, tls_key, kept=profile.https)
    profile = replace(profile, acme=acme_options.read(acme, acme_email, kept=profile.acme))
    if profile.acme and profile.first_host:
        raise click.UsageError("give --acme on the first host. Every router gets its certificates.")
    ingress = ingress_options.read(ingress_address, http_port, https_port, kept=profile.ingress)
    home = change(home, replace(profile, ingress=ingress, https=served))
    if detach or home.pid(SUPERVISOR):
        started = launch(home, one_process=one_process)
        _print_next_steps(home, "is ready" if started else "is already up", attached=False)
    else:
        _run_attached(home, one_process=one_process, keep_pods=keep_pods)


def _run_attached(home: Home, *, one_process: bool, keep_pods: bool) -> None:
    from tidelog.local.supervision.control import launch, stop

    # Treat a closed terminal (SIGHUP) like Ctrl-C, unless running under `nohup`.
    hang_up = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL else []
    stop_signals = [signal.SIGINT, signal.SIGTERM, *hang_up]
    for number in stop_signals:
        signal.signal(number, signal.default_int_handler)
    try:
        supervisor = launch(home, one_process=one_process, attached=True)
        if supervisor is None:
            _print_next_steps(home, "is already up", attached=False)
            return
        try:
            _print_next_steps(home, "is ready", attached=True)
        except click.ClickException as error:
            error.show()
        if supervisor.wait():
            raise click.ClickException(
                "The supervisor has died, so nothing restarts a service. "
                "`tidelog up` restarts it and keeps the pods, and `tidelog down` stops them."
            )
    except KeyboardInterrupt:
        for number in stop_signals:
            signal.signal(number, signal.SIG_IGN)
        stop(home, keep_pods=keep_pods)
    if home.profile.first_host:
        click.echo("This host's agent is down.")
    else:
        click.echo(f"Tidelog is down. The log stays in {home.path}.")


def _print_next_steps(home: Home, state: str, *, attached: bool) -> None:
    from tidelog.cli.api.sign_in import sign_in_link, sign_in_message
    from tidelog.cli.terminal import warn
    from tidelog.local.home.access import ApiAccess

    if home.profile.cluster:
        from tidelog.local.hosts.cluster import missing_nodes

        if absent := missing_nodes(home):
            click.echo(f"{home.profile.host} is up, and waits for {' and '.join(absent)}.")
            return
    if not _becomes_ready_quickly(home):
        from tidelog.local.supervision.readiness import wait_until_ready

        warn(wait_until_ready(home))
    if home.join_listener:
        from tidelog.local.programs.nats_server import exposure_warnings

        warn(exposure_warnings(home))
    if first := home.profile.first_host:
        click.echo(f"The agent of {home.profile.host} {state}. The first host is {first.address}.")
        return
    tidelog = program_name()
    steps = {
        f"{tidelog} deploy": "release this folder's Compose app",
        f"{tidelog} apply -f FILE": "run what a manifest describes",
        f"{tidelog} get pods": "see it running",
        f"{tidelog} why KIND/NAME": "find out why it changed",
        f"{tidelog} env": "get the credential that publishes metrics",
        **({f"{tidelog} invite": "add another host"} if home.join_listener else {}),
        "Ctrl-C" if attached else f"{tidelog} down": "stop Tidelog and its pods",
    }
    width = max(map(len, steps))
    click.echo(f"Tidelog {state} at {home.api_url}, with its home in {home.path}. Next:")
    for command, purpose in steps.items():
        click.echo(f"  {command:{width}}   {purpose}")
    if https := home.profile.https:
        click.echo(f"It serves HTTPS on {endpoint(https.address, https.port)}.")
    click.echo(sign_in_message(sign_in_link(ApiAccess(home.api_url, home.profile.token))))
    if os.environ.get("TIDELOG_API_URL", "") not in ("", home.api_url):
        click.echo(
            "Warning: commands go to another Tidelog while TIDELOG_API_URL is set.", err=True
        )


def _becomes_ready_quickly(home: Home) -> bool:
    """Poll the gateway briefly. NATS gives better diagnostics, but its client is slow to import."""
    from tidelog.cli.client import Client
    from tidelog.cli.terminal import Failure
    from tidelog.local.home.access import ApiAccess

    if home.profile.first_host or home.profile.cluster:
        return False
    access = ApiAccess(home.api_url, home.profile.token)
    gateway = Client(retry_seconds=0, access=access, timeout=_USUAL_START_SECONDS)
    deadline = time.monotonic() + _USUAL_START_SECONDS
    while time.monotonic() < deadline and home.pid(SUPERVISOR) and not restarts.read(home):
        with suppress(Failure):
            if listens(LOOPBACK, home.profile.api_port):
                services = gateway.get("status", {})["services"]
                if all(services[name]["ready"] for name in home.services):
                    return True
        time.sleep(0.01)
    return False
