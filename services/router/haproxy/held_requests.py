"""Holding requests for a Service that is scaled to zero, or whose pod is being replaced.

HAProxy holds them (see hold.lua), so they survive a restart of the router. While it holds any, it
asks this socket a few times a second whether to keep waiting. Each question sends a Wake signal.
"""

import asyncio
from contextlib import closing, suppress
from pathlib import Path

from tidelog.services.router.haproxy.config import HOLD_SOCKET, uid_in
from tidelog.services.router.haproxy.runtime_api import short_socket_path
from tidelog.services.router.scale_from_zero import may_become_ready
from tidelog.shared.config import POLICY
from tidelog.shared.model.log.inputs import Wake
from tidelog.shared.model.network.service import Service
from tidelog.shared.rules.replacements import awaits_successor
from tidelog.shared.rules.scale_to_zero import wakeable_workloads
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.runtime import Runtime

_TIMEOUT_SECONDS = 1


async def serve_hold_socket(runtime: Runtime, directory: Path) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            backend = await asyncio.wait_for(reader.readline(), _TIMEOUT_SECONDS)
            service = runtime.world.get(Service, uid_in(backend.decode()))
            writer.write(b"wait\n" if service and await _wake(runtime, service) else b"no\n")

    socket = directory / HOLD_SOCKET
    socket.unlink(missing_ok=True)
    with short_socket_path(socket) as path:
        server = await asyncio.start_unix_server(answer, path)
    with closing(server):
        await asyncio.Event().wait()


async def _wake(runtime: Runtime, service: Service) -> bool:
    """Signal the Service's autoscalers to scale up. Returns whether a pod can be expected."""
    found = list(wakeable_workloads(runtime.world, service))
    for scaler, _ in found:
        wake = Wake(service.ref, uid=scaler.uid, generation=scaler.generation, time=runtime.now())
        await send_signal(runtime.backend.bus, POLICY, wake)
    return awaits_successor(runtime.world, service) or any(
        may_become_ready(runtime.world, target) for _, target in found
    )
