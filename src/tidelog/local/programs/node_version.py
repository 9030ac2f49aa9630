"""Keeping a cluster's nodes on one version of nats-server.

A cluster that mixed 2.10.27 and 2.15.1 forked its log. So each node's home pins a version, a new
node takes that of the nodes that are running, and no node starts beside a different one.
"""

import json
import socket
from contextlib import suppress
from pathlib import Path

import click

from tidelog.local.home.folder import Home
from tidelog.local.home.private_files import write_privately
from tidelog.local.programs import lookup
from tidelog.local.programs.lookup import Version, dotted, parse_version
from tidelog.shared.backend.jetstream import LOG_STREAM

_PROBE_SECONDS = 2.0


def find_server(home: Home) -> Path:
    """The nats-server for a node. The first start pins its version."""
    from tidelog.local.hosts import certificates  # noqa: PLC0415 - it is slow

    certificates.renew(home)
    pinned, peers = pinned_version(home), peer_versions(home)
    if problem := mismatch(home, peers):
        raise click.ClickException(problem)
    version = pinned or min(peers.values(), default=None) or _first_version(home)
    program = lookup.find_nats_version(version)
    if not program:
        raise click.ClickException(
            f"This cluster runs nats-server {dotted(version)}, which is not installed and could "
            f"not be fetched. Put that version on the PATH. {how_to_change(home)}"
        )
    if not pinned:
        write_privately(home.nats_version_file, f"{dotted(version)}\n".encode())
    return program


def mismatch(home: Home, peers: dict[str, Version]) -> str:
    """Why this node must not run beside these peers, or an empty string."""
    pinned = pinned_version(home)
    if not pinned or not peers or pinned in peers.values():
        return ""
    others = " and ".join(f"{name} runs {dotted(version)}" for name, version in peers.items())
    return (
        f"{home.profile.host} is set to nats-server {dotted(pinned)}, but {others}. "
        f"A cluster that mixes versions can fork its log. {how_to_change(home)}"
    )


def pinned_version(home: Home) -> Version | None:
    try:
        version = parse_version(home.nats_version_file.read_bytes())
    except FileNotFoundError:
        return None
    if version < lookup.NATS_SERVER.min_version:
        raise click.ClickException(
            f"{home.nats_version_file} must hold the version of nats-server that every node runs, "
            f"{dotted(lookup.NATS_SERVER.min_version)} or newer. Copy it from another node."
        )
    return version


def peer_versions(home: Home) -> dict[str, Version]:
    """The version of each other node that is running, from the greeting on its peer port."""
    from tidelog.shared.backend.connection import client_tls_context  # noqa: PLC0415 - it is slow

    cluster, versions = home.profile.cluster, {}
    assert cluster
    tls = client_tls_context(home.authority_file.read_text())
    tls.load_cert_chain(home.certificate_file)
    for name, address in cluster.nodes.items():
        if name == home.profile.host:
            continue
        with (
            suppress(OSError, ValueError),
            socket.create_connection((address, cluster.port), _PROBE_SECONDS) as plain,
            tls.wrap_socket(plain, server_hostname=address) as secure,
            secure.makefile("rb") as lines,
        ):
            greeting = json.loads(lines.readline().removeprefix(b"INFO"))
            versions[name] = parse_version(greeting["version"].encode())
    return versions


def _first_version(home: Home) -> Version:
    """Tidelog 0.1.0 pinned nothing, so a node that has a log takes the server that 0.1.0 did."""
    has_log = (home.streams_directory / LOG_STREAM).exists()
    return lookup.version_of(lookup.find(lookup.ANY_NATS_SERVER if has_log else lookup.NATS_SERVER))


def how_to_change(home: Home) -> str:
    return (
        "To change the version, stop all three nodes, write the same one in "
        f"{home.nats_version_file} on each, and start them."
    )
