import shlex

import click

from tidelog.cli import options
from tidelog.cli.terminal import Failure, note, print_data, say, warn
from tidelog.local.home.folder import SUPERVISOR, Home
from tidelog.local.home.ports import is_loopback
from tidelog.shared.ports import endpoint


@click.command(cls=options.Verb)
@options.output("json")
def invite(output: str | None) -> None:
    """Print the command that adds another host.

    Run the printed `tidelog join` command on each new host. It can be reused, and is as sensitive
    as a root password.
    """
    from tidelog.local.hosts import certificates, joining
    from tidelog.local.programs.nats_server import exposure_warnings

    home = Home.open().as_first_host()
    profile, join_listener = home.profile, home.join_listener
    if join_listener is None:
        raise Failure(
            "Tidelog listens only on loopback. First run `tidelog up --detach --address ADDRESS`, "
            "with an address of this machine that the other hosts can reach."
        )
    if not home.pid(SUPERVISOR):
        warn(["Tidelog is not up, and no host can join until it is."])
    warn(exposure_warnings(home))
    if is_loopback(profile.address):
        warn([f"{profile.address} is a loopback address here, so no other machine can reach it."])
    addresses = profile.cluster.nodes.values() if profile.cluster else [profile.address]
    server = ",".join(endpoint(address, join_listener.port) for address in addresses)
    token = joining.token(join_listener.password, certificates.authority(home))
    command = shlex.join(["tidelog", "join", server, "--token", token])
    if output:
        print_data({"command": command, "server": server, "token": token}, output)
    else:
        note("Run this on each new host. Whoever has it can run code on every host.")
        say(command)
