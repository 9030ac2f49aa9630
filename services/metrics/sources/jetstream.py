"""The depth of a JetStream consumer, from the client port or from the monitoring port."""

import asyncio
from contextlib import suppress
from urllib.parse import SplitResult

import nats.errors
from msgspec import Struct
from nats.js import JetStreamContext
from nats.js.errors import APIError, NotFoundError, ServiceUnavailableError

from tidelog.services.metrics.http_client import FetchError
from tidelog.services.metrics.sources.access import TIMEOUT_SECONDS, Access
from tidelog.services.metrics.sources.json_page import read_page
from tidelog.shared.backend.client import Client
from tidelog.shared.model.alarms.metric_source import ConsumerDepth
from tidelog.shared.runtime.service_names import locate_url

_NATS_PORT = 4222
_MAX_PEERS = 9


class _Cluster(Struct, frozen=True):
    leader: str = ""
    urls: tuple[str, ...] = ()


class _Consumer(Struct):
    name: str
    num_pending: int
    num_ack_pending: int
    cluster: _Cluster = _Cluster()


class _Stream(Struct):
    name: str
    consumer_detail: tuple[_Consumer, ...] = ()


class _Account(Struct):
    name: str
    id: str = ""
    stream_detail: tuple[_Stream, ...] = ()


class _Jsz(Struct):
    server_id: str
    account_details: tuple[_Account, ...] = ()
    meta_cluster: _Cluster | None = None


class _Varz(Struct):
    server_id: str
    server_name: str
    connect_urls: tuple[str, ...] = ()
    cluster: _Cluster = _Cluster()


async def depth(wanted: ConsumerDepth, access: Access, own: JetStreamContext) -> float:
    if not access.address:
        return await _ask(own, wanted)
    # Only the monitoring port needs to be told the account.
    has_account = wanted.account or "account" in access.values
    url = access.url("http", "https") if has_account else access.url("nats", "tls", "http", "https")
    if url.scheme.startswith("http"):
        return await _ask_monitoring_port(url, wanted, access)
    client, (user, password) = Client(), access.login
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await client.connect(
                locate_url(url.geturl(), _NATS_PORT),
                name="tidelog",
                user=user,
                password=password,
                token=access.values.get("token"),
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                error_cb=_ignore,
            )
            return await _ask(client.jetstream(), wanted)
    except (nats.errors.Error, OSError) as error:
        refused = "authorization" in str(error).lower()
        problem = "it refused the credentials" if refused else "it cannot be reached"
        raise FetchError(problem) from None
    finally:
        with suppress(Exception):
            await client.close()


async def _ignore(_: Exception) -> None:
    """The client would log each error, and then raise it too."""


def _count(wanted: ConsumerDepth, waiting: int, unacknowledged: int) -> int:
    return {"waiting": waiting, "unacknowledged": unacknowledged}.get(
        wanted.count, waiting + unacknowledged
    )


def _not_found(wanted: ConsumerDepth) -> FetchError:
    return FetchError(f"it has no stream {wanted.stream} with a consumer {wanted.consumer}")


async def _ask(js: JetStreamContext, wanted: ConsumerDepth) -> float:
    try:
        info = await js.consumer_info(wanted.stream, wanted.consumer)
    except NotFoundError:
        raise _not_found(wanted) from None
    except ServiceUnavailableError:
        raise FetchError("it has no JetStream for this user") from None
    except APIError as error:
        raise FetchError("it refused the request", error.description or "") from None
    except nats.errors.Error:
        raise FetchError("it did not answer; the user must be allowed to ask $JS.API") from None
    return _count(wanted, info.num_pending or 0, info.num_ack_pending or 0)


async def _ask_monitoring_port(url: SplitResult, wanted: ConsumerDepth, access: Access) -> float:
    """In a cluster only the consumer's leader knows what waits. The others report 0."""
    base = url.geturl().rstrip("/")
    consumer, is_clustered = await _find_consumer(base, wanted, access)
    if not is_clustered:
        if consumer is None:
            raise _not_found(wanted)
        return _count(wanted, consumer.num_pending, consumer.num_ack_pending)
    first = await read_page(access.server(f"{base}/varz"), _Varz, "NATS")
    hosts = (peer.rpartition(":")[0] for peer in (*first.cluster.urls, *first.connect_urls))
    peers = [f"{url.scheme}://{host}:{url.port or 8222}" for host in dict.fromkeys(hosts)]
    # The first address may be a Service's, which gives each request to another server.
    for peer in [*peers[:_MAX_PEERS], base]:
        with suppress(FetchError):
            server = await read_page(access.server(f"{peer}/varz"), _Varz, "NATS")
            found, _ = await _find_consumer(peer, wanted, access, server.server_id)
            if found and found.cluster.leader == server.server_name:
                return _count(wanted, found.num_pending, found.num_ack_pending)
    if consumer is None:
        raise _not_found(wanted)
    raise FetchError("the consumer's leader cannot be reached on the monitoring port")


async def _find_consumer(
    base: str, wanted: ConsumerDepth, access: Access, server_id: str = ""
) -> tuple[_Consumer | None, bool]:
    """The consumer as one server sees it, and whether that server is in a cluster."""
    account = access.values.get("account") or wanted.account or "$G"
    page = await read_page(
        access.server(f"{base}/jsz"), _Jsz, "NATS", acc=account, consumers="true"
    )
    found = (
        consumer
        for each in page.account_details
        if account in {each.name, each.id} and server_id in {"", page.server_id}
        for stream in each.stream_detail
        for consumer in stream.consumer_detail
        if (stream.name, consumer.name) == (wanted.stream, wanted.consumer)
    )
    return next(found, None), page.meta_cluster is not None
