"""How three machines become one Tidelog: a file that they share, and a home on each.

A node is a whole Tidelog, whose services talk only to its own NATS. The NATS servers replicate
one log, and each service elects a leader among its three instances.
"""

import secrets
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from tidelog.local.home.folder import SUPERVISOR, Home
from tidelog.local.home.ports import require_own
from tidelog.local.home.private_files import write_privately
from tidelog.local.home.profile import FORMAT, Cluster, Credential, JoinListener
from tidelog.shared.backend.jetstream import LOG_STREAM
from tidelog.shared.ports import listens


class ClusterFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The cluster file: the settings and credentials that all nodes share."""

    format: int
    cluster: Cluster
    join_listener: JoinListener = msgspec.field(name="door")
    nats_password: Credential
    token: Credential
    metrics_token: Credential
    authority: str
    """The CA's certificate and key, so that each node can renew its own certificate."""


def write_cluster_file(
    file: Path, addresses: Sequence[str], peer_port: int, join_port: int
) -> bool:
    """Write a new cluster file. Returns False if it already exists for the same nodes."""
    from tidelog.local.hosts.certificates import new_authority  # noqa: PLC0415 - it is slow

    nodes = {f"node-{number}": address for number, address in enumerate(addresses, 1)}
    cluster = Cluster(nodes, peer_port)
    if file.exists():
        old = _read(file)
        if (old.cluster, old.join_listener.port) == (cluster, join_port):
            return False
        raise click.ClickException(f"{file} holds another cluster's keys. Name a new file.")
    settings = ClusterFile(
        FORMAT,
        cluster,
        JoinListener(join_port, secrets.token_hex(24)),
        nats_password=secrets.token_hex(24),
        token=secrets.token_hex(24),
        metrics_token=secrets.token_hex(24),
        authority=new_authority().decode(),
    )
    try:
        write_privately(file, msgspec.json.format(msgspec.json.encode(settings)) + b"\n")
    except OSError as error:
        raise click.ClickException(f"{file} cannot be written: {error.strerror}.") from None
    return True


def configure_node(home: Home, file: Path, address: str | None) -> Home:
    """Configure a new home as the cluster's node at `address`. Repeating it changes nothing."""
    settings, own = _read(file), home.as_first_host().profile
    authority = settings.authority.encode()
    if own.cluster == settings.cluster:
        kept = home.authority_file.read_bytes() if home.authority_file.exists() else b""
        if kept == authority:
            return home
        if own.nats_password == settings.nats_password:
            write_privately(home.authority_file, authority)
            return home
    # NATS deletes, as an orphan, any stream that its cluster does not know.
    if own.cluster or home.pid(SUPERVISOR) or (home.streams_directory / LOG_STREAM).exists():
        whose = "another cluster's node" if own.cluster else "a Tidelog of its own"
        raise click.ClickException(
            f"{home.path} is the home of {whose}, whose log this cluster would erase. "
            "Set TIDELOG_HOME to a new folder."
        )
    names = {at: name for name, at in settings.cluster.nodes.items()}
    if address is None or address not in names:
        raise click.ClickException(
            f"With --address, say which of the nodes in {file} this is: {', '.join(names)}."
        )
    require_own(address)
    profile = replace(
        own,
        host=names[address],
        address=address,
        cluster=settings.cluster,
        join_listener=settings.join_listener,
        nats_password=settings.nats_password,
        token=settings.token,
        metrics_token=settings.metrics_token,
    )
    write_privately(home.authority_file, authority)
    node = Home(home.path, profile)
    node.save()
    return node


def missing_nodes(home: Home) -> list[str]:
    """The addresses of the unreachable nodes, if this node cannot be ready without them."""
    cluster = home.profile.cluster
    assert cluster
    others = [address for name, address in cluster.nodes.items() if name != home.profile.host]
    unreachable = [address for address in others if not listens(address, cluster.port)]
    # Creating the log needs every node. After that, a quorum of two is enough.
    needs_all = not (home.streams_directory / LOG_STREAM).exists()
    return unreachable if needs_all or len(unreachable) == len(others) else []


def _read(file: Path) -> ClusterFile:
    from tidelog.local.hosts.certificates import read_authority  # noqa: PLC0415 - it is slow

    try:
        settings = msgspec.json.decode(file.read_bytes(), type=ClusterFile)
        read_authority(settings.authority.encode())
    except OSError as error:
        raise click.ClickException(f"{file} cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        # Other errors' messages might quote the file, which holds secrets.
        reason = error if isinstance(error, msgspec.DecodeError) else "it is damaged"
        raise click.ClickException(
            f"{file} is not as `tidelog cluster` wrote it: {reason}. Copy it again."
        ) from None
    if settings.format > FORMAT:
        raise click.ClickException(f"{file} is in format {settings.format}. Upgrade Tidelog.")
    return settings
