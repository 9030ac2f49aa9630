"""A number in a JSON page."""

import asyncio
import json
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from tidelog.services.metrics.http_client import FetchError, Server, fetch
from tidelog.services.metrics.sources.access import Access
from tidelog.shared.analysis import jsonpath
from tidelog.shared.model.alarms.metric_source import JsonNumber
from tidelog.shared.model.common.quantity import parse_quantity
from tidelog.shared.model.log.codec import UNREADABLE

T = TypeVar("T")

_LARGEST = 2.0**300
_TYPES = {bool: "true or false", str: "text", list: "a list", dict: "an object"}


async def number(wanted: JsonNumber, access: Access) -> float:
    """The sum of all that the JSONPath matches."""
    url = access.url("http", "https").geturl()
    response = await fetch(access.server(url, insecure=wanted.insecure))
    response.raise_for_status()
    # Searching a large answer takes a while, and alarms must not wait for that.
    return await asyncio.to_thread(_total, response.text, wanted.json_path)


def _total(text: str, path: str) -> float:
    try:
        found = list(jsonpath.matches(path, json.loads(text.lstrip("\ufeff"), parse_int=float)))
    except json.JSONDecodeError:
        raise FetchError("its answer is not JSON", text) from None
    except RecursionError:
        raise FetchError("its answer nests too deep") from None
    if not found:
        raise FetchError(f"nothing in its answer matches {path}", text)
    return sum(_as_number(value, path) for value in found)


def _as_number(value: Any, path: str) -> float:
    if isinstance(value, str) and value.strip():
        with suppress(ValueError, OverflowError):
            value = float(parse_quantity(value))
    if not isinstance(value, float):
        raise FetchError(f"{path} is {_TYPES.get(type(value), 'null')}, not a number")
    if not abs(value) <= _LARGEST:
        raise FetchError(f"{path} is not a finite number, or is too large")
    return value


async def read_page(server: Server, shape: type[T], product: str, **params: str) -> T:
    """A page whose shape is known. A field that is missing, or of another type, is an error."""
    response = await fetch(server, params=params)
    response.raise_for_status()
    try:
        return msgspec.json.decode(response.body, type=shape)
    except UNREADABLE as error:
        raise FetchError(f"it does not answer as {product} does", str(error)) from None
