"""The depth of a Redis list or stream."""

import asyncio

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from tidelog.services.metrics.http_client import FetchError
from tidelog.services.metrics.sources.access import TIMEOUT_SECONDS, Access
from tidelog.shared.model.alarms.metric_source import RedisQueue
from tidelog.shared.runtime.service_names import locate

MAX_COUNTED_ENTRIES = 1000
"""Where Redis cannot give a group's lag, its entries have to be fetched to be counted."""

_PORT = 6379


async def depth(wanted: RedisQueue, access: Access) -> tuple[float, str]:
    """The depth, and what is wrong if it is only an estimate."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS), _client(wanted, access) as client:
            if wanted.list is not None:
                return await _list_length(client, wanted.list), ""
            return await _stream_depth(client, wanted)
    except (TimeoutError, exceptions.TimeoutError):
        raise FetchError("it did not answer in time") from None
    except exceptions.AuthenticationError:
        has_password = access.login[1] is not None
        raise FetchError(
            "it refused the credentials" if has_password else "it needs a password"
        ) from None
    except exceptions.BusyLoadingError:
        raise FetchError("it is still loading its data") from None
    except exceptions.ResponseError as error:
        raise FetchError("it refused the request", str(error)) from None
    except (exceptions.ConnectionError, OSError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise FetchError("its certificate is not trusted") from None
        raise FetchError("it cannot be reached") from None
    except (exceptions.RedisError, ValueError, TypeError, AttributeError):
        raise FetchError("it does not answer as Redis does") from None


def _client(wanted: RedisQueue, access: Access) -> Redis:
    url, (username, password) = access.url("redis", "rediss"), access.login
    database = url.path.strip("/") or "0"
    if not database.isdecimal():
        raise FetchError("the path of its address is not a database's number")
    host, port = locate(url.hostname or "", url.port or _PORT)
    return Redis(
        host=host,
        port=port,
        db=int(database) if wanted.database is None else wanted.database,
        username=username,
        password=password,
        ssl=wanted.tls or url.scheme == "rediss",
        ssl_cert_reqs="none" if wanted.insecure else "required",
        ssl_check_hostname=not wanted.insecure,
        protocol=2,
        retry=Retry(NoBackoff(), 0),
    )


async def _type_of(client: Redis, key: str) -> str:
    """Redis removes a list with its last item, so a key of the type `none` is an empty queue."""
    kind = await client.type(key)
    return kind.decode() if isinstance(kind, bytes) else kind


async def _list_length(client: Redis, key: str) -> int:
    if (kind := await _type_of(client, key)) == "none":
        return 0
    lengths = {"list": client.llen, "zset": client.zcard, "set": client.scard, "hash": client.hlen}
    if kind not in lengths:
        raise FetchError(f"the key {key} is not a list", f"it is a {kind}")
    return int(await lengths[kind](key))


async def _stream_depth(client: Redis, wanted: RedisQueue) -> tuple[int, str]:
    key = wanted.stream or ""
    if (kind := await _type_of(client, key)) == "none":
        return 0, ""
    if kind != "stream":
        raise FetchError(f"the key {key} is not a stream", f"it is a {kind}")
    if wanted.group is None:
        return await client.xlen(key), ""
    groups = await client.xinfo_groups(key)
    group = next((each for each in groups if each["name"] == wanted.group.encode()), None)
    if group is None:
        # Workers usually create their group, so they must be started before it exists.
        caveat = f"the stream {key} has no group {wanted.group}, so all its entries count"
        return await client.xlen(key), caveat
    if wanted.count == "unacknowledged":
        return group["pending"], ""
    if (waiting := group.get("lag")) is None:
        after = b"(" + group["last-delivered-id"]
        waiting = len(await client.xrange(key, after, count=MAX_COUNTED_ENTRIES) or ())
    return waiting + (group["pending"] if wanted.count == "all" else 0), ""
