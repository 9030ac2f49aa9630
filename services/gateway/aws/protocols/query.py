"""The Query protocol, which takes a form and answers in XML, and EC2's variant of it."""

import re
from collections.abc import Iterator
from datetime import datetime
from html import escape
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web

from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.protocols import MAX_PARAMETERS, Data, Map
from tidelog.shared.manifests.diagnostics import quote

_NAME = re.compile(r"[A-Za-z]\w{0,79}(?:\.\w{1,80}){0,15}", re.ASCII)
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ITEM_NAMES = {"groupSet": "groupId"}
"""EC2's lists whose elements are not called `item`."""


class Query:
    def __init__(self, in_url: str, request_id: str) -> None:
        self._in_url = in_url
        self._request_id = request_id

    def read(self, body: bytes) -> tuple[str, Data]:
        try:
            pairs = parse_qsl(
                f"{self._in_url}&{body.decode()}",
                keep_blank_values=True,
                errors="strict",
                max_num_fields=MAX_PARAMETERS,
            )
        except UnicodeError:
            raise _malformed("The request is not UTF-8.") from None
        except ValueError:
            raise _malformed(f"The request has over {MAX_PARAMETERS:,} parameters.") from None
        tree: Data = {}
        for name, value in pairs:
            _insert_parameter(tree, name, value)
        tree.pop("Version", None)
        if not isinstance(action := tree.pop("Action", None), str):
            raise AwsError("MissingAction", "The request has no Action.")
        return action, {name: self._with_lists(value) for name, value in tree.items()}

    def answer(self, operation: str, result: Data | None, schema: str) -> web.Response:
        whole = {f"{operation}Result": result, "ResponseMetadata": {"RequestId": self._request_id}}
        return _response(f"{operation}Response", whole, schema)

    def error_response(self, error: AwsError) -> web.Response:
        details = {"Type": error.fault, "Code": error.code, "Message": str(error)}
        whole = {"Error": details, "RequestId": self._request_id}
        return _response("ErrorResponse", whole, status=error.status)

    def _with_lists(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        items = self._items(value)
        if isinstance(items, dict) and all(map(str.isdigit, items)):
            return [self._with_lists(items[number]) for number in sorted(items, key=int)]
        return {name: self._with_lists(part) for name, part in value.items()}

    def _items(self, value: Data) -> object:
        """`X.member.1` and `X.member.2` are the list X."""
        return value.get("member") if len(value) == 1 else None


class Ec2Query(Query):
    def answer(self, operation: str, result: Data | None, schema: str) -> web.Response:
        whole = _as_ec2({"RequestId": self._request_id} | (result or {}))
        return _response(f"{operation}Response", whole, schema, item="item")

    def error_response(self, error: AwsError) -> web.Response:
        details = {"Code": error.code, "Message": str(error)}
        whole = {"Errors": {"Error": details}, "RequestID": self._request_id}
        return _response("Response", whole, status=error.status)

    def _items(self, value: Data) -> object:
        """`X.1` and `X.2` are the list X."""
        return value


def _as_ec2(value: Any) -> Any:
    """EC2's elements start with a lower-case letter."""
    if isinstance(value, dict):
        return {name[0].lower() + name[1:]: _as_ec2(part) for name, part in value.items()}
    return list(map(_as_ec2, value)) if isinstance(value, list | tuple) else value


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


def _malformed(message: str) -> AwsError:
    return AwsError("MalformedQueryString", message)


def _response(
    root: str, content: Data, schema: str = "", *, item: str = "member", status: int = 200
) -> web.Response:
    start = f'{root} xmlns="{schema}"' if schema else root
    text = f"<{start}>{''.join(_xml(content, item))}</{root}>"
    return web.Response(status=status, text=text, content_type="text/xml")


def _xml(value: Any, item: str) -> Iterator[str]:
    match value:
        case Map():
            for key, part in value.items():
                yield from _xml({"entry": {"key": key, "value": part}}, item)
        case dict():
            for name, part in value.items():
                if part is not None:
                    yield from (f"<{name}>", *_xml(part, _ITEM_NAMES.get(name, item)), f"</{name}>")
        case list() | tuple():
            for part in value:
                yield from _xml({item: part}, item)
        case bool():
            yield str(value).lower()
        case datetime():
            yield value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        case _:
            yield escape(_NOT_XML.sub("\ufffd", str(value))).replace("\r", "&#13;")
