"""The NATS client, made to survive whatever a publisher of samples puts in a subject or header.

The server passes such bytes on, and the client's reader then stops for good. A stream delivers
the same message again after each restart, so one of them would end all measuring.

It also takes short cuts. The client passes each message, coming or going, through a queue and a
task, and a command's way to its commit has eight such messages.
"""

import asyncio
import re
from itertools import count
from typing import Any

from nats import errors
from nats.aio import client
from nats.aio.msg import Msg
from nats.aio.transport import TcpTransport
from nats.protocol import parser

_CONNECT_SECONDS = 4
_FENCE = b"NATS/1.0\r\nNats-Expected-Last-Subject-Sequence:"

# The server separates the words of a line by spaces and tabs; the parser, also by \f and \v.
parser.MSG_RE = re.compile(parser.MSG_RE.pattern.replace(rb"[^\s]", rb"[^ \t\r\n]"))
parser.HMSG_RE = re.compile(parser.HMSG_RE.pattern.replace(rb"[^\s]", rb"[^ \t\r\n]"))


class Client(client.Client):
    """A subscription's callback is run by the reader itself, so it must neither wait nor raise."""

    def __init__(self) -> None:
        super().__init__()
        self._tokens = map(str, count())

    @property
    def in_cluster(self) -> bool:
        """Whether the server that it last reached is one of several."""
        return bool(self._server_info.get("cluster"))

    def abandon_requests(self) -> None:
        """Fail the requests in flight, whose replies were lost with the connection."""
        for reply in list(self._resp_map.values()):
            if not reply.done():
                reply.set_exception(errors.ConnectionReconnectingError())

    async def close(self) -> None:
        await super().close()
        # An attempt that was given up halfway counts as closed, with its socket still open.
        if self._transport:
            self._transport.close()  # type: ignore[no-untyped-call]
            # If that attempt was cancelled as it waited here, this wait ends as cancelled too.
            closing = self._transport.wait_closed()  # type: ignore[no-untyped-call]
            await asyncio.gather(closing, return_exceptions=True)

    async def _connect_to_server(self, s: client.Srv) -> None:
        # Over a WebSocket the client sets no limit, and TCP's own retries grow far apart.
        async with asyncio.timeout(_CONNECT_SECONDS):
            await super()._connect_to_server(s)

    async def _flush_pending(self, force_flush: bool = False) -> None:  # noqa: FBT002
        """Write at once. The flusher is left to wait for a full socket, and for a WebSocket."""
        tcp = self._transport if isinstance(self._transport, TcpTransport) else None
        socket = tcp and tcp._io_writer and tcp._io_writer.transport  # noqa: SLF001
        if (
            not socket
            or not self.is_connected
            or socket.is_closing()
            or socket.get_write_buffer_size()
        ):
            await super()._flush_pending(force_flush)
        else:
            socket.writelines(self._pending)
            self._pending, self._pending_data_size = [], 0

    async def _request_new_style(
        self,
        subject: str,
        payload: bytes,
        timeout: float = 1,
        headers: dict[str, Any] | None = None,
    ) -> Msg:
        if not self._resp_sub_prefix:
            await self._init_request_sub()
        assert self._resp_sub_prefix
        loop, token = asyncio.get_running_loop(), next(self._tokens)
        reply: asyncio.Future[Msg] = loop.create_future()
        self._resp_map[token] = reply
        timer = loop.call_later(timeout, _give_up, reply)
        try:
            await self.publish(subject, payload, self._resp_sub_prefix.decode() + token, headers)
            return await reply
        finally:
            timer.cancel()
            self._resp_map.pop(token, None)

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        if (subscription := self._subs.get(sid)) and (take := subscription._cb):  # noqa: SLF001
            parsed = await self._process_headers(headers) if headers else None
            await take(self._build_message(sid, subject, reply, data, parsed))
        else:
            await super()._process_msg(sid, subject, reply, data, headers)

    async def _process_headers(self, headers: bytes | None) -> dict[str, str] | None:
        # Every commit comes with the fence that it passed, which is slow to parse and of no use.
        if headers and headers.startswith(_FENCE):
            return None
        try:
            return await super()._process_headers(headers)
        except (IndexError, UnicodeError):
            return None

    def _build_message(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: dict[str, str] | None
    ) -> Msg:
        readable = subject.decode(errors="replace").encode()
        message: Msg = super()._build_message(sid, readable, reply, data, headers)
        return message


def _give_up(reply: asyncio.Future[Msg]) -> None:
    if not reply.done():
        reply.set_exception(errors.TimeoutError())
