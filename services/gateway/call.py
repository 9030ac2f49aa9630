"""One HTTP request, as a route sees it."""

import asyncio
import zlib
from contextlib import aclosing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any, TypeVar, get_origin

import msgspec
from aiohttp import web

from tidelog.services.gateway.problems import EXPECTED, BadRequest, Problem, as_problem
from tidelog.services.gateway.shapes import Lines
from tidelog.services.gateway.state import State
from tidelog.shared.model import codec

T = TypeVar("T")
Q = TypeVar("Q", bound=msgspec.Struct)

Timeout = Annotated[float, msgspec.Meta(ge=0, le=86400)]

JSON = "application/json"
JSON_LINES = "application/x-ndjson"
SERVER_SENT = "text/event-stream"
MAX_JSON_BYTES = 2**20
_HEARTBEAT_SECONDS = 5
_UPLOAD_SECONDS = 60
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_MISENCODED = "the body is not in the encoding that its headers give."


@dataclass(frozen=True)
class Call:
    request: web.Request
    state: State

    def query(self, kind: type[Q]) -> Q:
        """The query string as a struct. A field that is a tuple can be given more than once."""
        query, fields = self.request.query, msgspec.structs.fields(kind)
        repeated = {field.encode_name for field in fields if get_origin(field.type) is tuple}
        # Several values for any other field stay a list, and so are refused.
        lists = {key: query.getall(key) for key in set(query)}
        given = {k: v if k in repeated or len(v) > 1 else v[0] for k, v in lists.items()}
        try:
            return msgspec.convert(given, kind, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            known = ", ".join(field.encode_name for field in fields)
            raise BadRequest(f"in the query: {error}. This route takes {known}.") from None

    async def body(self, limit: int) -> bytes:
        return self.decompressed(await self.sent_body(limit), limit)

    async def sent_body(self, limit: int) -> bytes:
        """The bytes as they came, which is what a signature covers."""
        data = bytearray()
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                while len(data) <= limit and (chunk := await self.request.content.read(2**16)):
                    data += chunk
        except TimeoutError:
            raise Problem(HTTPStatus.REQUEST_TIMEOUT, "the body came too slowly.") from None
        except web.RequestPayloadError:
            raise BadRequest(_MISENCODED) from None
        return _within(limit, data)

    def decompressed(self, sent: bytes, limit: int) -> bytes:
        encoding = self.request.headers.get("Content-Encoding", "identity").lower()
        if encoding == "identity" or not sent:
            return sent
        if encoding not in {"gzip", "deflate"}:
            raise BadRequest("a body's Content-Encoding is gzip, deflate or none.")
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            data = _within(limit, inflater.decompress(sent, limit + 1))
        except zlib.error:
            raise BadRequest(_MISENCODED) from None
        if not inflater.eof or inflater.unused_data:
            raise BadRequest(_MISENCODED)
        return data

    async def json(self, kind: type[T], limit: int = MAX_JSON_BYTES) -> T:
        try:
            return codec.decoder(kind)(await self.body(limit))
        except codec.UNREADABLE as error:
            raise BadRequest(f"in the body: {error}.") from None

    async def stream(self, lines: Lines[Any]) -> web.StreamResponse:
        """Send JSON lines, as fast as the reader takes them. An empty line is a heartbeat."""
        as_events = SERVER_SENT in self.request.headers.get("Accept", "")
        frame = _server_sent if as_events else _json_line
        response = web.StreamResponse(
            # The second tells nginx to pass each line on at once.
            headers={
                "Content-Type": SERVER_SENT if as_events else JSON_LINES,
                "X-Accel-Buffering": "no",
            }
        )
        await response.prepare(self.request)
        heartbeat = asyncio.create_task(_beat(response))
        try:
            async with aclosing(lines):
                async for line in lines:
                    await response.write(frame(line))
        except EXPECTED as error:
            with suppress(ConnectionError):
                await response.write(frame({"problem": as_problem(error).as_json()}))
        except ConnectionError:
            pass
        finally:
            heartbeat.cancel()
            await asyncio.gather(heartbeat, return_exceptions=True)
        return response


def _within(limit: int, data: bytes | bytearray) -> bytes:
    if len(data) > limit:
        raise Problem(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"the request is over the limit of {limit:,} bytes. Send less at a time.",
        )
    return bytes(data)


async def for_at_most(seconds: float | None, lines: Lines[T]) -> Lines[T]:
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
    """An event of the log gets its place as its id, from which a browser resumes by itself."""
    is_event = isinstance(line, dict) and "index" in line
    name = b"id: %d:%d\n" % (line["position"], line["index"]) if is_event else b""
    return b"%bdata: %b\n\n" % (name, codec.encode(line).replace(b"\n", b"\ndata: "))


async def _beat(response: web.StreamResponse) -> None:
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        await response.write(b"\n")
