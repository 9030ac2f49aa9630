"""AWS's wire protocols, to and from plain data."""

from typing import Any, Protocol

from aiohttp import web

from tidelog.services.gateway.aws.errors import AwsError

MAX_PARAMETERS = 100_000
"""Also the limit on structures, which JSON and CBOR can send by the million."""

Data = dict[str, Any]
"""In a response, fields that are None are omitted."""


class Map(dict[str, Any]):
    """An AWS map, as opposed to a structure. XML encodes it as key and value entries."""


class AwsProtocol(Protocol):
    def read(self, body: bytes) -> tuple[str, Data]:
        """The operation's name, and its parameters."""

    def answer(self, operation: str, result: Data | None, schema: str) -> web.Response: ...

    def error_response(self, error: AwsError) -> web.Response: ...
