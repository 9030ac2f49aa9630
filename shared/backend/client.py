"""nats-py's client, with fixes for malformed messages and for reconnects.

The server passes on whatever bytes a publisher puts in a subject or header, and some of them kill
the client's read loop. A stream redelivers the message after each restart, so one bad sample would
stop all metrics. The fixes override private methods, which is why nats-py's version is pinned.
"""

import asyncio
import re

from nats import errors
from nats.aio import client
from nats.aio.msg import Msg
from nats.protocol import parser

_CONNECT_SECONDS = 4

# The server splits a protocol line on spaces and tabs only. The parser also splits on \f and \v.
parser.MSG_RE = re.compile(parser.MSG_RE.pattern.replace(rb"[^\s]", rb"[^ \t\r\n]"))
parser.HMSG_RE = re.compile(parser.HMSG_RE.pattern.replace(rb"[^\s]", rb"[^ \t\r\n]"))


class Client(client.Client):
    @property
    def in_cluster(self) -> bool:
        """Whether the last server that it connected to is part of a cluster."""
        return bool(self._server_info.get("cluster"))

    def abandon_requests(self) -> None:
        """Fail the requests in flight, whose replies were lost with the connection."""
        for reply in list(self._resp_map.values()):
            if not reply.done():
                reply.set_exception(errors.ConnectionReconnectingError())

    async def close(self) -> None:
        await super().close()
        # A connection attempt that was abandoned counts as closed, but its socket is still open.
        if self._transport:
            self._transport.close()  # type: ignore[no-untyped-call]
            # If the attempt was cancelled while in wait_closed, this call raises CancelledError.
            closing = self._transport.wait_closed()  # type: ignore[no-untyped-call]
            await asyncio.gather(closing, return_exceptions=True)

    async def _connect_to_server(self, s: client.Srv) -> None:
        # Python 3.11's wait_for loses a cancellation that comes just as an attempt is refused.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        # nats-py sets no timeout for a WebSocket, and TCP's own retries back off for minutes.
        async with asyncio.timeout(_CONNECT_SECONDS):
            await super()._connect_to_server(s)

    async def _process_headers(self, headers: bytes | None) -> dict[str, str] | None:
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
