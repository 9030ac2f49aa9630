"""Keeps HAProxy's ports open while it restarts, so that connections queue instead of being refused.

The router holds a copy of each listening socket. It gets them, and hands them to the next HAProxy,
by `_getsocks`: the exchange between the old and the new process in a seamless reload (`-x`).
With no router, HAProxy binds its ports itself.
"""

import asyncio
import os
import socket
import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tidelog.services.router.haproxy.config import WORKER_SOCKET
from tidelog.services.router.haproxy.runtime_api import short_socket_path
from tidelog.shared.config import HAPROXY_HANDOVER_SOCKET

_MAX_HELD = 200
"""They fit one message, and leave the router most of the usual limit of 1,024 descriptors."""
_MAX_PER_MESSAGE = 253
_TIMEOUT_SECONDS = 1.0
_COUNT = struct.Struct("i")
_NO_NAMESPACE_OR_INTERFACE = bytes(2 + _COUNT.size)


class ListeningSockets:
    def __init__(self, directory: Path) -> None:
        self.held: dict[int, socket.socket] = {}
        """By port."""
        self._directory = directory
        self._serving = False

    async def hold(self, ports: Sequence[int]) -> None:
        """Hold the first of HAProxy's ports, but only while `serve` can hand them back."""
        wanted = set(ports[:_MAX_HELD])
        if self._serving and wanted != self.held.keys():
            with suppress(OSError, struct.error):
                found = await asyncio.to_thread(self._fetch, wanted)
                self.release()
                self.held = found

    def release(self) -> None:
        while self.held:
            self.held.popitem()[1].close()

    async def serve(self) -> None:
        path, loop = self._directory / HAPROXY_HANDOVER_SOCKET, asyncio.get_running_loop()
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as server:
            with short_socket_path(path) as short:
                server.bind(short)
            path.chmod(0o600)
            server.listen()
            server.setblocking(False)  # noqa: FBT003
            self._serving = True
            try:
                while True:
                    with suppress(OSError), (await loop.sock_accept(server))[0] as haproxy:
                        await self._hand_over(haproxy)
            finally:
                self._serving = False
                self.release()
                path.unlink(missing_ok=True)

    async def _hand_over(self, haproxy: socket.socket) -> None:
        descriptors = [each.fileno() for each in self.held.values()]
        haproxy.send(_COUNT.pack(len(descriptors)))
        if descriptors:
            socket.send_fds(haproxy, [_NO_NAMESPACE_OR_INTERFACE * len(descriptors)], descriptors)
        # HAProxy gives up if it cannot send its request.
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            while await asyncio.get_running_loop().sock_recv(haproxy, 64):
                pass

    def _fetch(self, ports: Collection[int]) -> dict[int, socket.socket]:
        found = {}
        for each in self._workers_sockets():
            with each:
                if each.family != socket.AF_UNIX and (port := each.getsockname()[1]) in ports:
                    # Not `each.dup()`, which makes the socket blocking, for HAProxy too.
                    found[port] = socket.socket(fileno=os.dup(each.fileno()))
        return found

    def _workers_sockets(self) -> Iterator[socket.socket]:
        with socket.socket(socket.AF_UNIX) as worker:
            worker.settimeout(_TIMEOUT_SECONDS)
            with short_socket_path(self._directory / WORKER_SOCKET) as path:
                worker.connect(path)
            worker.sendall(b"_getsocks\n")
            (remaining,) = _COUNT.unpack(worker.recv(_COUNT.size))
            while remaining > 0:
                _, descriptors, _, _ = socket.recv_fds(worker, 2**16, _MAX_PER_MESSAGE)
                if not descriptors:
                    raise ConnectionResetError
                remaining -= len(descriptors)
                # The worker waits for this between messages, and may have hung up after the last.
                with suppress(OSError):
                    worker.sendall(_COUNT.pack(0))
                yield from [socket.socket(fileno=each) for each in descriptors]
