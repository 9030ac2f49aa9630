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
        raise click.BadParameter("each node needs an address of its own, which the others reach.")
    return addresses


@click.command(context_settings={"show_default": True})
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("addresses", metavar="ADDRESS ADDRESS ADDRESS", nargs=3, callback=_addresses)
@click.option("--peer-port", type=PORT, default=DEFAULT_PEER_PORT, help="For the other nodes.")
@click.option("--join-port", type=PORT, default=DEFAULT_JOIN_PORT, help="For further hosts.")
def cluster(file: Path, addresses: list[str], peer_port: int, join_port: int) -> None:
    """Write the file that makes three machines one Tidelog.

    It holds their addresses, and new credentials. Copy it to each, and give it to `up --cluster`.
    A file that is there already, for the same nodes, is left as it is.
    """
    from tidelog.local.hosts.cluster import write_charter

    if peer_port == join_port:
        raise click.UsageError("--peer-port and --join-port must differ.")
    state = "Wrote" if write_charter(file, addresses, peer_port, join_port) else "Kept"
    note(f"{state} {file}. Whoever has it can run code on every host.")
    note("Copy it to each machine, and run that machine's command there:")
    for address in addresses:
        say(shlex.join(["tidelog", "up", "--detach", "--cluster", file.name, "--address", address]))
