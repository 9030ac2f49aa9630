"""Holding the requests of a Service that sleeps, and waking it.

HAProxy does the holding, so a held request outlives this service. While it holds any, it asks here
a few times a second whether to go on, and each such question is a call to wake up.
"""

import asyncio
from contextlib import closing, suppress
from pathlib import Path

from tidelog.services.router.haproxy.config import HOLD_SOCKET, owner
from tidelog.services.router.haproxy.master import within_reach
from tidelog.services.router.waking import may_come_up, sleepers
from tidelog.shared.config import POLICY
from tidelog.shared.model.log.inputs import Wake
from tidelog.shared.model.network.service import Service
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.runtime import Runtime

_PATIENCE_SECONDS = 1


async def answer_holds(runtime: Runtime, directory: Path) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            backend = await asyncio.wait_for(reader.readline(), _PATIENCE_SECONDS)
            service = runtime.world.get(Service, owner(backend.decode()))
            writer.write(b"wait\n" if service and await _wake(runtime, service) else b"no\n")

    socket = directory / HOLD_SOCKET
    socket.unlink(missing_ok=True)
    with within_reach(socket) as path:
        server = await asyncio.start_unix_server(answer, path)
    with closing(server):
        await asyncio.Event().wait()


async def _wake(runtime: Runtime, service: Service) -> bool:
    """Returns whether a pod can be expected."""
    found = list(sleepers(runtime.world, service))
    for scaler, _ in found:
        wake = Wake(service.ref, uid=scaler.uid, generation=scaler.generation, time=runtime.now())
        await send_signal(runtime.backend.bus, POLICY, wake)
    return any(may_come_up(runtime.world, target) for _, target in found)
