import shlex
from pathlib import Path

import click

from tidelog.cli.hosting.host_options import PORT, read_address
from tidelog.cli.terminal import note, say
from tidelog.local.home.ports import LOOPBACK
from tidelog.local.home.profile import DEFAULT_JOIN_PORT, DEFAULT_PEER_PORT


def _addresses(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str]:
    addresses = [read_address(address) for address in given]
    if len(set(addresses)) < len(addresses) or LOOPBACK in addresses:
        raise click.BadParameter("each node needs an address of its own that the others can reach.")
    return addresses


@click.command(context_settings={"show_default": True})
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("addresses", metavar="ADDRESS ADDRESS ADDRESS", nargs=3, callback=_addresses)
@click.option(
    "--peer-port", type=PORT, default=DEFAULT_PEER_PORT, help="Port for traffic between nodes."
)
@click.option(
    "--join-port", type=PORT, default=DEFAULT_JOIN_PORT, help="Port that other hosts join on."
)
def cluster(file: Path, addresses: list[str], peer_port: int, join_port: int) -> None:
    """Write the configuration file for a three-node cluster.

    The file holds the nodes' addresses and new credentials. Copy it to each node, and pass it to
    `tidelog up --cluster`. An existing file for the same nodes is left unchanged.

    \b
    Example:
      tidelog cluster cluster.json 10.0.0.1 10.0.0.2 10.0.0.3
    """
    from tidelog.local.hosts.cluster import write_cluster_file

    if peer_port == join_port:
        raise click.UsageError("--peer-port and --join-port must differ.")
    state = "Wrote" if write_cluster_file(file, addresses, peer_port, join_port) else "Kept"
    note(f"{state} {file}. Whoever has it can run code on every host.")
    note("Copy it to each machine, and run that machine's command there:")
    for address in addresses:
        say(shlex.join(["tidelog", "up", "--detach", "--cluster", file.name, "--address", address]))
