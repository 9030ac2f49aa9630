"""PromQL queries, against Prometheus or anything that has its HTTP API."""

from dataclasses import replace
from typing import Literal, NamedTuple

import msgspec

from tidelog.services.metrics.http_client import FetchError, Server, fetch
from tidelog.shared.model.base import Instant, Labels, Seconds
from tidelog.shared.model.log.codec import UNREADABLE

_Point = tuple[float, str]


class Row(NamedTuple):
    labels: Labels
    values: list[float]
    """One, or for a matrix any number, oldest first. They may be NaN or infinite."""


class Rows(NamedTuple):
    kind: Literal["scalar", "vector", "matrix"]
    rows: list[Row]


class Span(NamedTuple):
    start: Instant
    end: Instant
    step: Seconds


class _Series(msgspec.Struct):
    metric: Labels = {}
    value: _Point | None = None
    values: list[_Point] = []


class _Data(msgspec.Struct, rename="camel"):
    result_type: Literal["scalar", "vector", "matrix", "string"]
    result: msgspec.Raw


class _Reply(msgspec.Struct):
    status: Literal["success", "error"]
    data: _Data | None = None
    error: str = ""


async def query(server: Server, promql: str, span: Span | None = None) -> Rows:
    """The query's value now, or over a span. Raises FetchError."""
    path, params = "query", {"query": promql}
    if span:
        path = "query_range"
        params |= {name: f"{value:.3f}" for name, value in span._asdict().items()}
    url = f"{server.url.rstrip('/')}/api/v1/{path}"
    response = await fetch(replace(server, url=url), params=params)
    try:
        reply = msgspec.json.decode(response.body, type=_Reply)
        if reply.status == "error" or reply.data is None:
            raise FetchError("it refused the query", reply.error)
        return _rows(reply.data)
    except (*UNREADABLE, ValueError):
        response.raise_for_status()
        raise FetchError("it does not answer as Prometheus does", response.text) from None


def _rows(data: _Data) -> Rows:
    if data.result_type == "string":
        raise FetchError("the query gives text, not numbers")
    if data.result_type == "scalar":
        _, value = msgspec.json.decode(data.result, type=_Point)
        return Rows("scalar", [Row({}, [float(value)])])
    rows = []
    for series in msgspec.json.decode(data.result, type=list[_Series] | None) or ():
        points = [series.value] if series.value else series.values
        if not points:
            raise FetchError("the query gives histograms, not numbers")
        rows.append(Row(series.metric, [float(value) for _, value in points]))
    return Rows(data.result_type, rows)
