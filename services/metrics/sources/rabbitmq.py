"""A RabbitMQ queue, through the management API."""

from statistics import fmean
from urllib.parse import quote, unquote

from msgspec import Struct

from tidelog.services.metrics.http_client import FetchError
from tidelog.services.metrics.sources.access import Access
from tidelog.services.metrics.sources.json_page import read_page
from tidelog.shared.model.alarms.metric_source import RabbitQueue

_MAX_QUEUES = 500
"""The largest page that RabbitMQ serves."""


class _Rate(Struct, frozen=True):
    rate: float = 0


class _Statistics(Struct, frozen=True):
    """RabbitMQ leaves these out until a message has been published."""

    publish_details: _Rate = _Rate()


class _Queue(Struct):
    messages: int
    messages_ready: int
    message_stats: _Statistics = _Statistics()

    def measure(self, count: str) -> float:
        if count == "publishRate":
            return self.message_stats.publish_details.rate
        return self.messages_ready if count == "waiting" else self.messages


class _Page(Struct):
    items: list[_Queue]
    page_count: int = 1


async def measure(wanted: RabbitQueue, access: Access) -> float:
    url = access.url("http", "https")
    prefix, _, last = url.path.rpartition("/")
    vhost = access.values.get("vhost") or wanted.vhost or unquote(last) or "/"
    queues = f"{url.scheme}://{url.netloc}{prefix.rstrip('/')}/api/queues/{quote(vhost, safe='')}"
    if not wanted.combine:
        server = access.server(f"{queues}/{quote(wanted.queue, safe='')}", insecure=wanted.insecure)
        return (await read_page(server, _Queue, "RabbitMQ")).measure(wanted.count)
    server = access.server(queues, insecure=wanted.insecure)
    search = {"name": wanted.queue, "use_regex": "true", "page": "1", "page_size": f"{_MAX_QUEUES}"}
    page = await read_page(server, _Page, "RabbitMQ", **search)
    if page.page_count > 1:
        raise FetchError(f"over {_MAX_QUEUES} queues match {wanted.queue}")
    if not (values := [queue.measure(wanted.count) for queue in page.items]):
        raise FetchError(f"no queue matches {wanted.queue}")
    return {"sum": sum(values), "max": max(values), "avg": fmean(values)}[wanted.combine]
