"""AWS's Query protocol (XML responses) and CloudWatch's JSON protocol, to and from plain data."""

import re
from collections.abc import Iterator
from datetime import datetime
from html import escape
from typing import Any, Protocol
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web

from tidelog.services.gateway.aws.errors import AwsError
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.model.log.codec import UNREADABLE

Data = dict[str, Any]
"""In a response, fields that are None are omitted."""


class Map(dict[str, Any]):
    """An AWS map, as opposed to a structure. XML encodes it as key and value entries."""


class AwsProtocol(Protocol):
    def read(self, body: bytes) -> tuple[str, Data]:
        """The operation's name, and its parameters."""

    def answer(self, operation: str, result: Data | None, schema: str) -> web.Response: ...

    def error_response(self, error: AwsError) -> web.Response: ...


def protocol_for(request: web.Request, request_id: str) -> AwsProtocol:
    if target := request.headers.get("X-Amz-Target"):
        return _Json(target.rpartition(".")[2])
    return _Query(request.rel_url.raw_query_string, request_id)


_MAX_PARAMETERS = 100_000
_NAME = re.compile(r"[A-Za-z]\w{0,79}(?:\.\w{1,80}){0,15}", re.ASCII)
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Query:
    def __init__(self, in_url: str, request_id: str) -> None:
        self._in_url = in_url
        self._request_id = request_id

    def read(self, body: bytes) -> tuple[str, Data]:
        try:
            pairs = parse_qsl(
                f"{self._in_url}&{body.decode()}",
                keep_blank_values=True,
                errors="strict",
                max_num_fields=_MAX_PARAMETERS,
            )
        except UnicodeError:
            raise _malformed("The request is not UTF-8.") from None
        except ValueError:
            raise _malformed(f"The request has over {_MAX_PARAMETERS:,} parameters.") from None
        tree: Data = {}
        for name, value in pairs:
            _insert_parameter(tree, name, value)
        tree.pop("Version", None)
        if not isinstance(action := tree.pop("Action", None), str):
            raise AwsError("MissingAction", "The request has no Action.")
        return action, {name: _with_lists(value) for name, value in tree.items()}

    def answer(self, operation: str, result: Data | None, schema: str) -> web.Response:
        whole = {f"{operation}Result": result, "ResponseMetadata": {"RequestId": self._request_id}}
        root = f"{operation}Response"
        text = f'<{root} xmlns="{schema}">{"".join(_xml(whole))}</{root}>'
        return web.Response(text=text, content_type="text/xml")

    def error_response(self, error: AwsError) -> web.Response:
        details = {"Type": error.fault, "Code": error.code, "Message": str(error)}
        whole = {"ErrorResponse": {"Error": details, "RequestId": self._request_id}}
        return web.Response(status=error.status, text="".join(_xml(whole)), content_type="text/xml")


def _insert_parameter(tree: Data, name: str, value: str) -> None:
    if not _NAME.fullmatch(name):
        raise _malformed(f"{quote(name)} is not the name of a parameter.")
    *path, last = name.split(".")
    branch: Any = tree
    for step in path:
        branch = branch.setdefault(step, {}) if isinstance(branch, dict) else None
    if not isinstance(branch, dict) or last in branch:
        raise _malformed(f"{quote(name)} is given twice.")
    branch[last] = value


def _with_lists(value: Any) -> Any:
    """`X.member.1` and `X.member.2` are the list X."""
    if not isinstance(value, dict):
        return value
    members = value.get("member")
    if len(value) == 1 and isinstance(members, dict) and all(map(str.isdigit, members)):
        return [_with_lists(members[number]) for number in sorted(members, key=int)]
    return {name: _with_lists(part) for name, part in value.items()}


def _malformed(message: str) -> AwsError:
    return AwsError("MalformedQueryString", message)


def _xml(value: Any) -> Iterator[str]:
    match value:
        case Map():
            for key, item in value.items():
                yield from _xml({"entry": {"key": key, "value": item}})
        case dict():
            for name, part in value.items():
                if part is not None:
                    yield from (f"<{name}>", *_xml(part), f"</{name}>")
        case list() | tuple():
            for item in value:
                yield from _xml({"member": item})
        case bool():
            yield str(value).lower()
        case datetime():
            yield value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case _:
            yield escape(_NOT_XML.sub("\ufffd", str(value))).replace("\r", "&#13;")


_JSON = "application/x-amz-json-1.0"
_SHAPES = {
    "InternalServiceError": "InternalServiceFault",
    "InvalidFormat": "InvalidFormatFault",
    "InvalidParameterCombination": "InvalidParameterCombinationException",
    "InvalidParameterValue": "InvalidParameterValueException",
    "MissingParameter": "MissingRequiredParameterException",
    "ValidationError": "ValidationException",
}
"""Errors whose shape in AWS's JSON model has a different name from their code."""


class _Json:
    def __init__(self, operation: str) -> None:
        self._operation = operation

    def read(self, body: bytes) -> tuple[str, Data]:
        try:
            return self._operation, msgspec.json.decode(body or b"{}", type=Data)
        except UNREADABLE as error:
            message = f"The body is not a JSON object: {error}."
            raise AwsError("SerializationException", message) from None

    def answer(self, operation: str, result: Data | None, schema: str) -> web.Response:
        return web.Response(body=msgspec.json.encode(_json(result or {})), content_type=_JSON)

    def error_response(self, error: AwsError) -> web.Response:
        shape = f"com.amazonaws.cloudwatch#{_SHAPES.get(error.code, error.code)}"
        return web.Response(
            status=error.status,
            headers={"x-amzn-query-error": f"{error.code};{error.fault}"},
            body=msgspec.json.encode({"__type": shape, "message": str(error)}),
            content_type=_JSON,
        )


def _json(value: Any) -> Any:
    match value:
        case dict():
            return {name: _json(part) for name, part in value.items() if part is not None}
        case list() | tuple():
            return list(map(_json, value))
        case datetime():
            return round(value.timestamp(), 3)
    return value
