"""Listens for agents' heartbeats, and reports to the rules how long each host has been silent."""

import asyncio
from contextlib import suppress

from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.backend.subjects import HEARTBEAT, HEARTBEAT_SECONDS
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.log.inputs import HeartbeatReport
from tidelog.shared.model.world import World
from tidelog.shared.runtime.runtime import Runtime

_OWN_BEAT = ""

_TOLERATED_MISSES = 2


async def monitor_heartbeats(runtime: Runtime) -> None:
    """Count the heartbeats that each host misses.

    This service also publishes a heartbeat to itself, and counts misses only when that arrives.
    So no host is blamed for time in which this service was down, paused or disconnected.
    """
    bus, arrived = runtime.backend.bus, set[str]()
    missed: dict[str, int] = {}

    async def on_heartbeat(beat: bytes) -> None:
        arrived.add(beat.decode(errors="replace"))

    async with bus.serve(HEARTBEAT, on_heartbeat):
        while True:
            with suppress(Unavailable):
                await bus.publish(HEARTBEAT, _OWN_BEAT.encode())
            await asyncio.sleep(HEARTBEAT_SECONDS)
            beats = arrived.copy()
            arrived.clear()
            if _OWN_BEAT not in beats:
                missed.clear()
                continue
            if _outage_is_ending(runtime.world, missed, beats):
                missed = {name: min(n, _TOLERATED_MISSES) for name, n in missed.items()}
            names = [host.name for host in runtime.world.all(Host)]
            missed = {name: 0 if name in beats else missed.get(name, 0) + 1 for name in names}
            silence = {
                name: count * HEARTBEAT_SECONDS
                for name, count in missed.items()
                if count > _TOLERATED_MISSES
            }
            await runtime.submit(
                HeartbeatReport(silence, heard=tuple(n for n in names if n in beats))
            )


def _outage_is_ending(world: World, missed: dict[str, int], beats: set[str]) -> bool:
    """True if a host reconnects after its timeout, which was extended as most hosts were silent.

    The other hosts may take longer to reconnect, so their timeouts then start again.
    """
    return any(
        missed.get(host.name, 0) * HEARTBEAT_SECONDS >= world.settings.host_timeout
        for host in world.all(Host)
        if host.name in beats and not host.lost
    )
