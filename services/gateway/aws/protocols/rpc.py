"""CloudWatch's JSON protocol, and what its CBOR protocol shares with it."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Any

import msgspec
from aiohttp import web

from tidelog.services.gateway.aws.errors import AwsError, ValidationError
from tidelog.services.gateway.aws.protocols import MAX_PARAMETERS, Data
from tidelog.shared.model.log.codec import UNREADABLE

_SHAPES = {
    "InternalServiceError": "InternalServiceFault",
    "InvalidFormat": "InvalidFormatFault",
    "InvalidParameterCombination": "InvalidParameterCombinationException",
    "InvalidParameterValue": "InvalidParameterValueException",
    "MissingParameter": "MissingRequiredParameterException",
    "ValidationError": "ValidationException",
}
"""Errors whose shape in AWS's JSON model has a different name from their code."""


class Rpc(ABC):
    """The operation is named outside the body, which is one map of its parameters."""

    def __init__(self, operation: str) -> None:
        self._operation = operation

    @abstractmethod
    def _decode(self, body: bytes) -> Data: ...

    @abstractmethod
    def _response(self, content: Data) -> web.Response: ...

    @abstractmethod
    def _timestamp(self, seconds: float) -> object: ...

    def read(self, body: bytes) -> tuple[str, Data]:
        return self._operation, self._decode(body) if body else {}

    def answer(self, operation: str, result: Data | None, schema: str) -> web.Response:
        return self._response(self._plain(result or {}))

    def error_response(self, error: AwsError) -> web.Response:
        shape = f"com.amazonaws.cloudwatch#{_SHAPES.get(error.code, error.code)}"
        response = self._response({"__type": shape, "message": str(error)})
        response.set_status(error.status)
        response.headers["x-amzn-query-error"] = f"{error.code};{error.fault}"
        return response

    def _plain(self, value: Any) -> Any:
        match value:
            case dict():
                return {name: self._plain(part) for name, part in value.items() if part is not None}
            case list() | tuple():
                return list(map(self._plain, value))
            case datetime():
                return self._timestamp(round(value.timestamp(), 3))
        return value


def unreadable(expected: str, reason: object) -> AwsError:
    return AwsError("SerializationException", f"The body is not {expected}: {str(reason)[:200]}.")


class Json(Rpc):
    def _decode(self, body: bytes) -> Data:
        _check_array_count(body)
        try:
            return msgspec.json.decode(body, type=Data)
        except UNREADABLE as error:
            raise unreadable("a JSON object", error) from None

    def _response(self, content: Data) -> web.Response:
        body = msgspec.json.encode(content)
        return web.Response(body=body, content_type="application/x-amz-json-1.0")

    def _timestamp(self, seconds: float) -> object:
        return seconds


def _check_array_count(body: bytes) -> None:
    """Msgspec has no such limit, and a million empty arrays take seconds to decode."""
    if body.count(b"[") > MAX_PARAMETERS:
        unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
        outside_strings = b"".join(unescaped.split(b'"')[::2])
        if outside_strings.count(b"[") > MAX_PARAMETERS:
            raise ValidationError(f"The request has over {MAX_PARAMETERS:,} lists.")
