"""CloudWatch's CBOR protocol, which Smithy calls rpc-v2-cbor."""

from collections import defaultdict
from datetime import UTC, datetime
from io import BytesIO
from typing import NoReturn

import cbor2
import msgspec
from aiohttp import web

from tidelog.services.gateway.aws.errors import ValidationError
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.gateway.aws.protocols.rpc import Rpc, unreadable

_TIMESTAMP_TAG = 1
_MAX_DEPTH = 16
_MAX_ITEMS = 500_000
"""AWS's largest call has fewer: 1,000 metrics, each with 150 values and 30 dimensions."""
_STRING_TYPES = {2, 3}
_INDEFINITE = 31
_ARGUMENT_BYTES = {24: 1, 25: 2, 26: 4, 27: 8}
_EXPECTED = "a CBOR map"


class Cbor(Rpc):
    def _decode(self, body: bytes) -> Data:
        _check_item_count(body)
        stream = BytesIO(body)
        decoder = cbor2.CBORDecoder(
            stream,
            # cbor2's own tags would let a few bytes make a cycle, a vast tree or a slow regex.
            semantic_decoders=defaultdict(lambda: _refuse_tag, {_TIMESTAMP_TAG: _read_timestamp}),
            max_depth=_MAX_DEPTH,
            allow_duplicate_keys=False,
            strict_hashable_types=True,
        )
        try:
            parameters = msgspec.convert(decoder.decode(), Data)
        except (cbor2.CBORDecodeError, msgspec.ValidationError) as error:
            raise unreadable(_EXPECTED, error) from None
        if stream.read(1):
            raise unreadable(_EXPECTED, "more follows its end")
        return parameters

    def _response(self, content: Data) -> web.Response:
        return web.Response(
            body=cbor2.dumps(content),
            content_type="application/cbor",
            headers={"smithy-protocol": "rpc-v2-cbor"},
        )

    def _timestamp(self, seconds: float) -> object:
        return cbor2.CBORTag(_TIMESTAMP_TAG, seconds)


def _check_item_count(body: bytes) -> None:
    """cbor2 has no such limit, and makes a list of each byte that is an empty array."""
    offset = 0
    for _ in range(_MAX_ITEMS):
        if offset >= len(body):
            return
        major_type, argument = divmod(body[offset], 32)
        offset += 1
        if size := _ARGUMENT_BYTES.get(argument):
            argument = int.from_bytes(body[offset : offset + size])
            offset += size
        elif argument == _INDEFINITE:
            continue
        if major_type in _STRING_TYPES:
            offset += argument
    if offset < len(body):
        raise ValidationError(f"The request has over {_MAX_ITEMS:,} CBOR items.")


def _read_timestamp(seconds: float, _immutable: bool) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _refuse_tag(_value: object, _immutable: bool) -> NoReturn:
    raise cbor2.CBORDecodeError("the only tag allowed is a timestamp's")
