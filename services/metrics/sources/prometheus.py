"""The result of a PromQL query."""

from math import isfinite

from tidelog.services.metrics import promql
from tidelog.services.metrics.http_client import FetchError
from tidelog.services.metrics.sources.access import Access
from tidelog.shared.model.alarms.metric_source import PromQuery
from tidelog.shared.model.base import Labels

MAX_SERIES = 1000


async def rows(wanted: PromQuery, access: Access) -> list[tuple[Labels, float]]:
    server = access.server(access.url("http", "https").geturl(), insecure=wanted.insecure)
    found = await promql.query(server, wanted.query)
    if found.kind == "matrix":
        raise FetchError("the query gives a range of values. Wrap it in a function such as rate()")
    if len(found.rows) > MAX_SERIES:
        raise FetchError(f"the query gives over {MAX_SERIES:,} series. Wrap it in sum by (...)")
    numbers = [
        ({key: text for key, text in labels.items() if text and key != "__name__"}, values[0])
        for labels, values in found.rows
        if isfinite(values[0])
    ]
    if not numbers:
        raise FetchError("the query gives no number")
    return numbers
