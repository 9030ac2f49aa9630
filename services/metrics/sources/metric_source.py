"""Polls what a MetricSource names: a PromQL query, or the depth of a JetStream consumer."""

import asyncio
from base64 import b64encode
from contextlib import suppress
from math import isfinite

import nats.errors
from nats.js import JetStreamContext
from nats.js.errors import APIError, NotFoundError, ServiceUnavailableError

from tidelog.services.metrics import promql
from tidelog.services.metrics.analysis.redacting import Redactor
from tidelog.services.metrics.http_client import FetchError, Server
from tidelog.services.metrics.sources.polling import Plan
from tidelog.shared.backend.client import Client
from tidelog.shared.backend.connection import Connection
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.alarms.metric_source import ConsumerDepth, MetricSource, PromQuery
from tidelog.shared.model.base import Labels, Resource, Target
from tidelog.shared.model.config.resources import Secret
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.service_names import locate_url, seen_from

MAX_SERIES = 1000
_TIMEOUT_SECONDS = 10
_NATS_PORT = 4222

Login = dict[str, str]
"""`token`, or `username` and `password`, or nothing."""


def plan_source(runtime: Runtime, own: Connection, source: Resource) -> Plan | None:
    if not isinstance(source, MetricSource):
        return None
    return Plan(source.generation, source.spec.interval, _Poller(runtime, own, source))


class _Poller:
    def __init__(self, runtime: Runtime, own: Connection, source: MetricSource) -> None:
        self._runtime = runtime
        self._own = own
        self._source = source

    async def poll(self) -> list[Sample]:
        spec, series, login = self._source.spec, self._source.series, await self._login()
        with seen_from(self._runtime, self._source.namespace):
            if spec.prometheus:
                rows = await _query(spec.prometheus, login)
            else:
                assert spec.jet_stream
                rows = [({}, await self._depth(spec.jet_stream, login))]
        now = self._runtime.now()
        return [
            Sample(series.name, value, series.namespace, labels | spec.dimensions, spec.unit, now)
            for labels, value in rows
        ]

    async def _login(self) -> Login:
        """It is read each time, so a changed Secret takes effect at once."""
        if (name := self._source.spec.secret_name) is None:
            return {}
        secret = self._runtime.world.find(Secret, self._source.namespace, Target("Secret", name))
        if secret is None:
            raise FetchError(f"there is no Secret/{name}")
        try:
            values = await self._runtime.backend.vault.get(secret.spec.reference)
        except (KeyError, Unavailable):
            raise FetchError(f"the values of Secret/{name} cannot be read") from None
        for keys in (("token",), ("username", "password")):
            if values.keys() >= set(keys):
                return {key: values[key].decode(errors="replace").strip() for key in keys}
        raise FetchError(f"Secret/{name} needs the key token, or username and password")

    async def _depth(self, wanted: ConsumerDepth, login: Login) -> float:
        if wanted.url is None:
            return await _ask_depth(self._own.js, wanted)
        client = Client()
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                await client.connect(
                    locate_url(wanted.url, _NATS_PORT),
                    name="tidelog",
                    user=login.get("username"),
                    password=login.get("password"),
                    token=login.get("token"),
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    error_cb=_ignore,
                )
                return await _ask_depth(client.jetstream(), wanted)
        except (nats.errors.Error, OSError) as error:
            refused = "authorization" in str(error).lower()
            problem = "it refused the credentials" if refused else "it cannot be reached"
            raise FetchError(problem) from None
        finally:
            with suppress(Exception):
                await client.close()


async def _ignore(_: Exception) -> None:
    """The client would log each error, and then raise it too."""


async def _ask_depth(js: JetStreamContext, wanted: ConsumerDepth) -> float:
    """The consumer's backlog: messages that are undelivered, or delivered but not acknowledged."""
    try:
        info = await js.consumer_info(wanted.stream, wanted.consumer)
    except NotFoundError:
        raise FetchError(
            f"it has no stream {wanted.stream} with a consumer {wanted.consumer}"
        ) from None
    except ServiceUnavailableError:
        raise FetchError("it has no JetStream for this user") from None
    except APIError as error:
        raise FetchError("it refused the request", error.description or "") from None
    except nats.errors.Error:
        raise FetchError("it did not answer; the user must be allowed to ask $JS.API") from None
    return (info.num_pending or 0) + (info.num_ack_pending or 0)


async def _query(wanted: PromQuery, login: Login) -> list[tuple[Labels, float]]:
    headers = {"Authorization": _authorization(login)} if login else {}
    try:
        found = await promql.query(
            Server(wanted.address, _TIMEOUT_SECONDS, headers, wanted.insecure), wanted.query
        )
    except FetchError as error:
        response_text = Redactor([*login.values(), *headers.values()]).text(
            error.response_text[:2000]
        )
        raise FetchError(error.problem, response_text) from None
    if found.kind == "matrix":
        raise FetchError("the query gives a range of values. Wrap it in a function such as rate()")
    if len(found.rows) > MAX_SERIES:
        raise FetchError(f"the query gives over {MAX_SERIES:,} series. Wrap it in sum by (...)")
    rows = [
        ({key: text for key, text in labels.items() if text and key != "__name__"}, values[0])
        for labels, values in found.rows
        if isfinite(values[0])
    ]
    if not rows:
        raise FetchError("the query gives no number")
    return rows


def _authorization(login: Login) -> str:
    if "token" in login:
        return f"Bearer {login['token']}"
    return "Basic " + b64encode(f"{login['username']}:{login['password']}".encode()).decode()
