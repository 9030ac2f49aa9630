"""How three machines become one Tidelog: a file that they share, and a home on each.

A node is a whole Tidelog, whose services talk only to its own NATS. Those servers keep one log
between them, and of each service's three copies the runtime lets one act.
"""

import secrets
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from tidelog.local.home.folder import SUPERVISOR, Home
from tidelog.local.home.ports import listens, require_own
from tidelog.local.home.private_files import write_privately
from tidelog.local.home.profile import FORMAT, Cluster, Credential, Door
from tidelog.shared.backend.jetstream import LOG_STREAM


class Charter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The cluster file: all that the nodes must agree on before they first meet."""

    format: int
    cluster: Cluster
    door: Door
    nats_password: Credential
    token: Credential
    metrics_token: Credential
    authority: str
    """With its key, so that each node renews its own certificate."""


def write_charter(file: Path, addresses: Sequence[str], peer_port: int, join_port: int) -> bool:
    """False if the file is there already, for the same nodes."""
    from tidelog.local.hosts.certificates import new_authority  # noqa: PLC0415 - it is slow

    nodes = {f"node-{number}": address for number, address in enumerate(addresses, 1)}
    cluster = Cluster(nodes, peer_port)
    if file.exists():
        old = _read(file)
        if (old.cluster, old.door.port) == (cluster, join_port):
            return False
        raise click.ClickException(f"{file} holds another cluster's keys. Name a new file.")
    charter = Charter(
        FORMAT,
        cluster,
        Door(join_port, secrets.token_hex(24)),
        nats_password=secrets.token_hex(24),
        token=secrets.token_hex(24),
        metrics_token=secrets.token_hex(24),
        authority=new_authority().decode(),
    )
    try:
        write_privately(file, msgspec.json.format(msgspec.json.encode(charter)) + b"\n")
    except OSError as error:
        raise click.ClickException(f"{file} cannot be written: {error.strerror}.") from None
    return True


def enrol(home: Home, file: Path, address: str | None) -> Home:
    """Make a new home the node with that address. One that is that node stays as it is."""
    charter, own = _read(file), home.as_first_host().profile
    authority = charter.authority.encode()
    if own.cluster == charter.cluster and home.authority_file.read_bytes() == authority:
        return home
    # NATS deletes, as an orphan, any stream that its cluster does not know.
    if own.cluster or home.pid(SUPERVISOR) or (home.streams_directory / LOG_STREAM).exists():
        whose = "another cluster's node" if own.cluster else "a Tidelog of its own"
        raise click.ClickException(
            f"{home.path} is the home of {whose}, whose log this cluster would erase. "
            "Set TIDELOG_HOME to a new folder."
        )
    names = {at: name for name, at in charter.cluster.nodes.items()}
    if address is None or address not in names:
        raise click.ClickException(
            f"With --address, say which of the nodes in {file} this is: {', '.join(names)}."
        )
    require_own(address)
    profile = replace(
        own,
        host=names[address],
        address=address,
        cluster=charter.cluster,
        door=charter.door,
        nats_password=charter.nats_password,
        token=charter.token,
        metrics_token=charter.metrics_token,
    )
    write_privately(home.authority_file, authority)
    node = Home(home.path, profile)
    node.save()
    return node


def awaited(home: Home) -> list[str]:
    """The addresses of the nodes that are away, if this one cannot be ready without them."""
    cluster = home.profile.cluster
    assert cluster
    others = [address for name, address in cluster.nodes.items() if name != home.profile.host]
    away = [address for address in others if not listens(address, cluster.port)]
    # Making the log takes every node. From then on, two will do.
    needs_all = not (home.streams_directory / LOG_STREAM).exists()
    return away if needs_all or len(away) == len(others) else []


def _read(file: Path) -> Charter:
    from tidelog.local.hosts.certificates import read_authority  # noqa: PLC0415 - it is slow

    try:
        charter = msgspec.json.decode(file.read_bytes(), type=Charter)
        read_authority(charter.authority.encode())
    except OSError as error:
        raise click.ClickException(f"{file} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        # Only the JSON reader's words are sure to hold none of the file's.
        reason = error if isinstance(error, msgspec.DecodeError) else "it is damaged"
        raise click.ClickException(
            f"{file} is not as `tidelog cluster` wrote it: {reason}. Copy it again."
        ) from None
    if charter.format > FORMAT:
        raise click.ClickException(f"{file} is in format {charter.format}. Upgrade Tidelog.")
    return charter
