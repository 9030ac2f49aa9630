"""Restarts a cluster node's NATS if it is running but no longer replicates the log.

A clustered server permanently disables its streams after one failed write. And 2.10.27 has a race
at start, seen on busy machines, after which its votes and replies to other nodes are all dropped.
Only a restart fixes either. Such a server is not part of the quorum, so restarting it is safe.

It also stops a server that differs in version from the others, which nodes that start at the same
moment, or during a partition, cannot see beforehand.
"""

import asyncio
import os
import signal
import time
from contextlib import suppress

import structlog
from nats.js.api import ClusterInfo
from nats.js.errors import APIError

from tidelog.local.home import disk
from tidelog.local.home.folder import NATS, SUPERVISOR, Home
from tidelog.local.home.ports import LOOPBACK
from tidelog.local.hosts.cluster import missing_nodes
from tidelog.local.programs.node_version import mismatch, peer_versions
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.jetstream import LOG_STREAM
from tidelog.shared.ports import listens

logger = structlog.get_logger(service="supervisor")

PATIENCE_SECONDS = 25.0
"""Long enough for a leader election that has to be repeated."""

_CHECK_SECONDS = 2.0
_HEARD_WITHIN_NANOSECONDS = 5 * 10**9


def watch_nats(home: Home) -> None:
    """Kill NATS when it is stuck. The supervisor then restarts it."""
    last_ok, replicating = time.monotonic(), False
    while home.pid(SUPERVISOR):
        was_replicating, replicating = replicating, asyncio.run(_is_replicating(home))
        if not (was_replicating and replicating):
            _stop_other_version(home)
        if replicating or not _could_replicate(home):
            last_ok = time.monotonic()
        elif time.monotonic() - last_ok > PATIENCE_SECONDS and (pid := home.pid(NATS)):
            logger.warning("restarting NATS, which is not replicating the log")
            # A stuck server may ignore SIGTERM, and every acknowledged write is already on disk.
            os.kill(pid, signal.SIGKILL)
            last_ok = time.monotonic()
        time.sleep(_CHECK_SECONDS)


def _stop_other_version(home: Home) -> None:
    """The restart then fails with the same message, until the versions agree."""
    if (problem := mismatch(home, peer_versions(home))) and (pid := home.pid(NATS)):
        logger.error(problem)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def is_heard(node: str, group: ClusterInfo) -> bool:
    """Whether the node leads, or the leader heard from it recently. An age of 0 means never."""
    ages = (peer.active or 0 for peer in group.replicas or () if peer.name == node)
    return group.leader == node or any(0 < age < _HEARD_WITHIN_NANOSECONDS for age in ages)


async def _is_replicating(home: Home) -> bool:
    with suppress(Unavailable, APIError):
        async with connect(home.nats_url, name="watchdog", timeout=_CHECK_SECONDS) as connection:
            group = (await connection.stream_info(LOG_STREAM)).cluster
            return group is not None and is_heard(home.profile.host, group)
    return False


def _could_replicate(home: Home) -> bool:
    """False while NATS is still loading its streams, the disk is full, or peers are missing."""
    started = listens(LOOPBACK, home.profile.nats_port)
    return started and not disk.full_message(home) and not missing_nodes(home)
