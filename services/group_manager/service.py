import asyncio
from contextlib import suppress

from tidelog.services.group_manager.rules import RULES
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.backend.subjects import HEARTBEAT, HEARTBEAT_SECONDS
from tidelog.shared.config import GROUP_MANAGER
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.log.inputs import RollCall
from tidelog.shared.model.world import World
from tidelog.shared.runtime.runtime import Runtime

_OWN_BEAT = ""
_BEATS_MISSED_BY_A_LIVE_HOST = 2


def build(backend: Backend) -> Runtime:
    return Runtime(GROUP_MANAGER, RULES, backend, _call_the_roll)


async def _call_the_roll(runtime: Runtime) -> None:
    """Count the heartbeats that each host misses.

    A miss counts only when our own beat came back. So the time in which this service was down,
    paused or cut off is held against nobody.
    """
    bus, arrived = runtime.backend.bus, set[str]()
    missed: dict[str, int] = {}

    async def note(beat: bytes) -> None:
        arrived.add(beat.decode(errors="replace"))

    async with bus.serve(HEARTBEAT, note):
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
                missed = {name: min(n, _BEATS_MISSED_BY_A_LIVE_HOST) for name, n in missed.items()}
            names = [host.name for host in runtime.world.all(Host)]
            missed = {name: 0 if name in beats else missed.get(name, 0) + 1 for name in names}
            silence = {
                name: count * HEARTBEAT_SECONDS
                for name, count in missed.items()
                if count > _BEATS_MISSED_BY_A_LIVE_HOST
            }
            await runtime.submit(RollCall(silence, heard=tuple(n for n in names if n in beats)))


def _outage_is_ending(world: World, missed: dict[str, int], beats: set[str]) -> bool:
    """Whether a host is back that was spared only because most were silent.

    The others reconnect at their own pace, so their wait starts again.
    """
    return any(
        missed.get(host.name, 0) * HEARTBEAT_SECONDS >= world.settings.host_timeout
        for host in world.all(Host)
        if host.name in beats and not host.lost
    )
