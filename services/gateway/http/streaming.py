"""Streaming responses: JSON lines, or server-sent events."""

import asyncio
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from typing import Any, TypeVar

from aiohttp import web

from tidelog.services.gateway.api_types import Lines
from tidelog.services.gateway.http.errors import EXPECTED_ERRORS, as_api_error
from tidelog.shared.model.log import codec

T = TypeVar("T")

JSON_LINES = "application/x-ndjson"
SERVER_SENT = "text/event-stream"
_HEARTBEAT_SECONDS = 5
_FLUSH_BYTES = 2**16


async def stream(
    request: web.Request, lines: Lines[Any], guard: AbstractAsyncContextManager[None]
) -> web.StreamResponse:
    """Send JSON lines, as fast as the reader takes them. An empty line is a heartbeat.

    An error that `guard` raises ends the stream, as its last line.
    """
    as_events = SERVER_SENT in request.headers.get("Accept", "")
    frame = _server_sent if as_events else _json_line
    response = web.StreamResponse(
        # X-Accel-Buffering stops nginx from buffering the stream.
        headers={
            "Content-Type": SERVER_SENT if as_events else JSON_LINES,
            "X-Accel-Buffering": "no",
        }
    )
    await response.prepare(request)
    buffer = _WriteBuffer(response)
    sending = asyncio.create_task(buffer.run())
    try:
        async with aclosing(lines), guard:
            async for line in lines:
                await buffer.put(frame(line))
    except EXPECTED_ERRORS as error:
        buffer.pending += frame({"problem": as_api_error(error).as_json()})
    except ConnectionError:
        pass
    finally:
        sending.cancel()
        await asyncio.gather(sending, return_exceptions=True)
    with suppress(ConnectionError):
        await buffer.send()
    return response


async def with_timeout(seconds: float | None, lines: Lines[T]) -> Lines[T]:
    deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
    async with aclosing(lines):
        with suppress(StopAsyncIteration, TimeoutError):
            while True:
                async with asyncio.timeout_at(deadline):
                    line = await anext(lines)
                yield line


def _json_line(line: object) -> bytes:
    return codec.encode(line) + b"\n"


def _server_sent(line: Any) -> bytes:
    """A log event's id is POSITION:INDEX, which a browser sends back when it reconnects."""
    is_event = isinstance(line, dict) and "index" in line
    name = b"id: %d:%d\n" % (line["position"], line["index"]) if is_event else b""
    return b"%bdata: %b\n\n" % (name, codec.encode(line).replace(b"\n", b"\ndata: "))


class _WriteBuffer:
    """Batches lines into one write, which is flushed as soon as the producer has to wait."""

    def __init__(self, response: web.StreamResponse) -> None:
        self.pending = bytearray()
        self._response = response
        self._filled = asyncio.Event()
        self._lock = asyncio.Lock()

    async def put(self, data: bytes) -> None:
        self.pending += data
        self._filled.set()
        if len(self.pending) > _FLUSH_BYTES:
            await self.send()

    async def send(self) -> None:
        async with self._lock:
            data, self.pending = self.pending, bytearray()
            await self._response.write(data)

    async def run(self) -> None:
        while True:
            try:
                async with asyncio.timeout(_HEARTBEAT_SECONDS):
                    await self._filled.wait()
            except TimeoutError:
                self.pending += b"\n"
            self._filled.clear()
            await self.send()
