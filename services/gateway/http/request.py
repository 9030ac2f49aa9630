"""An HTTP request as a handler sees it, with parsing and size limits for its query and body."""

import asyncio
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from typing import Annotated, Any, TypeVar, cast, get_origin

import msgspec
from aiohttp import web

from tidelog.services.gateway.access.caller import Caller
from tidelog.services.gateway.http.errors import ApiError, BadRequest
from tidelog.services.gateway.state import State
from tidelog.shared.model.log import codec

T = TypeVar("T")
Q = TypeVar("Q", bound=msgspec.Struct)

Timeout = Annotated[float, msgspec.Meta(ge=0, le=86400)]

JSON = "application/json"
MAX_JSON_BYTES = 2**20
_UPLOAD_SECONDS = 60
_NOBODY = Caller()
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_BAD_ENCODING = "the body is not in the encoding that its headers give."

_decoder: Callable[[type], Callable[[bytes], Any]] = cache(codec.decoder)


@dataclass(frozen=True)
class Call:
    request: web.Request
    state: State
    caller: Caller = _NOBODY

    def query(self, kind: type[Q]) -> Q:
        """The query string as a struct. A field that is a tuple can be given more than once."""
        query, (names, repeated) = self.request.query, _fields(kind)
        # Repeated values of any other field stay a list, which fails validation.
        lists = {key: query.getall(key) for key in dict.fromkeys(query)}
        given = {k: v if k in repeated or len(v) > 1 else v[0] for k, v in lists.items()}
        try:
            parsed = msgspec.convert(given, kind, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            known = ", ".join(names)
            raise BadRequest(f"in the query: {error}. This route takes {known}.") from None
        for key in given:
            if key in names and getattr(parsed, names[key]) is None:
                raise BadRequest(f"in the query: {key} cannot be null. Leave it out.")
        return parsed

    async def body(self, limit: int) -> bytes:
        return self.decompressed(await self.raw_body(limit), limit)

    async def raw_body(self, limit: int) -> bytes:
        """The body before decompression, which is what an AWS signature covers."""
        data = bytearray()
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                while len(data) <= limit and (chunk := await self.request.content.read(2**16)):
                    data += chunk
        except TimeoutError:
            raise ApiError(HTTPStatus.REQUEST_TIMEOUT, "the body came too slowly.") from None
        except web.RequestPayloadError:
            raise BadRequest(_BAD_ENCODING) from None
        return _check_size(limit, data)

    def decompressed(self, sent: bytes, limit: int) -> bytes:
        encoding = self.request.headers.get("Content-Encoding", "identity").lower()
        if encoding == "identity" or not sent:
            return sent
        if encoding not in {"gzip", "deflate"}:
            raise BadRequest("a body's Content-Encoding is gzip, deflate or none.")
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            data = _check_size(limit, inflater.decompress(sent, limit + 1))
        except zlib.error:
            raise BadRequest(_BAD_ENCODING) from None
        if not inflater.eof or inflater.unused_data:
            raise BadRequest(_BAD_ENCODING)
        return data

    async def json(self, kind: type[T], limit: int = MAX_JSON_BYTES) -> T:
        try:
            return cast("T", _decoder(kind)(await self.body(limit)))
        except codec.UNREADABLE as error:
            raise BadRequest(f"in the body: {error}.") from None


@cache
def _fields(kind: type[msgspec.Struct]) -> tuple[dict[str, str], set[str]]:
    """Field names by query key, and the keys that may be repeated."""
    fields = msgspec.structs.fields(kind)
    repeated = {field.encode_name for field in fields if get_origin(field.type) is tuple}
    return {field.encode_name: field.name for field in fields}, repeated


def _check_size(limit: int, data: bytes | bytearray) -> bytes:
    if len(data) > limit:
        raise ApiError(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"the request is over the limit of {limit:,} bytes. Send less at a time.",
        )
    return bytes(data)
