"""Restarts a node's NATS when it runs, and yet takes no part in keeping the log.

A cluster's server gives its streams up for good at the first write that fails. And 2.10.27 has a
race at its start, lost now and then on a busy machine, after which all its votes and answers to
the other nodes are dropped. Only a restart cures either, and a server that nobody hears from is no
part of a majority, so its restart costs the cluster nothing.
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
from tidelog.local.home.ports import LOOPBACK, listens
from tidelog.local.hosts.cluster import awaited
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.jetstream import LOG_STREAM

logger = structlog.get_logger(service="supervisor")

PATIENCE_SECONDS = 25.0
"""Room for an election that has to be held again."""

_CHECK_SECONDS = 2.0
_HEARD_WITHIN_NANOSECONDS = 5 * 10**9


def mind_nats(home: Home) -> None:
    """For as long as the supervisor runs, which starts again what this ends."""
    excused = time.monotonic()
    while home.pid(SUPERVISOR):
        if asyncio.run(_takes_part(home)) or not _has_the_means(home):
            excused = time.monotonic()
        elif time.monotonic() - excused > PATIENCE_SECONDS and (pid := home.pid(NATS)):
            logger.warning("restarting NATS, which takes no part in the cluster")
            # One that is stuck may not heed TERM, and all that it has acknowledged is on disk.
            os.kill(pid, signal.SIGKILL)
            excused = time.monotonic()
        time.sleep(_CHECK_SECONDS)


def is_heard(node: str, group: ClusterInfo) -> bool:
    """By its leader. One that is catching up is, however far behind. An age of 0 means never."""
    ages = (peer.active or 0 for peer in group.replicas or () if peer.name == node)
    return group.leader == node or any(0 < age < _HEARD_WITHIN_NANOSECONDS for age in ages)


async def _takes_part(home: Home) -> bool:
    with suppress(Unavailable, APIError):
        async with connect(home.nats_url, name="minder", patience=_CHECK_SECONDS) as connection:
            group = (await connection.stream_info(LOG_STREAM)).cluster
            return group is not None and is_heard(home.profile.host, group)
    return False


def _has_the_means(home: Home) -> bool:
    """It listens only once it has read its streams, which can take long."""
    started = listens(LOOPBACK, home.profile.nats_port)
    return started and not disk.shortage(home) and not awaited(home)
