"""Polls what a MetricSource names. A poll that fails gives no value, and never a zero."""

from tidelog.services.metrics.http_client import FetchError
from tidelog.services.metrics.sources import jetstream, json_page, prometheus, rabbitmq
from tidelog.services.metrics.sources.access import Access, look_up
from tidelog.services.metrics.sources.polling import Estimated, Plan
from tidelog.shared.backend.connection import Connection
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.alarms import metric_source as model
from tidelog.shared.model.base import Labels, Resource
from tidelog.shared.model.common.formatting import in_full
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.service_names import seen_from


def plan_source(runtime: Runtime, own: Connection, source: Resource) -> Plan | None:
    if not isinstance(source, model.MetricSource):
        return None
    return Plan(source.generation, source.spec.interval, _Poller(runtime, own, source))


class _Poller:
    def __init__(self, runtime: Runtime, own: Connection, source: model.MetricSource) -> None:
        self._runtime = runtime
        self._own = own
        self._source = source
        self._failures = 0

    async def poll(self) -> list[Sample]:
        try:
            samples = await self._poll_and_redact()
        except Estimated:
            self._failures = 0
            raise
        except FetchError as error:
            self._failures += 1
            fallback = self._source.spec.fallback
            if fallback and self._failures > fallback.failure_threshold:
                problem = f"{error}. Its fallback, {in_full(fallback.value)}, is published instead"
                raise Estimated(problem, [self._sample(fallback.value)]) from None
            raise
        self._failures = 0
        return samples

    async def _poll_and_redact(self) -> list[Sample]:
        """A server may echo the credentials that it was sent."""
        access = await look_up(self._runtime, self._source)
        try:
            with seen_from(self._runtime, self._source.namespace):
                return await self._ask(access)
        except FetchError as error:
            if not error.response_text:
                raise
            raise FetchError(error.problem, access.redact(error.response_text[:2000])) from None

    async def _ask(self, access: Access) -> list[Sample]:
        match query := self._source.spec.queries[0]:
            case model.PromQuery():
                rows = await prometheus.rows(query, access)
                return [self._sample(value, labels) for labels, value in rows]
            case model.RedisQueue():
                # Imported late: redis-py is large, and most installations never need it.
                from tidelog.services.metrics.sources import redis_queue  # noqa: PLC0415

                value, caveat = await redis_queue.depth(query, access)
                if caveat:
                    raise Estimated(caveat, [self._sample(value)])
            case model.ConsumerDepth():
                value = await jetstream.depth(query, access, self._own.js)
            case model.JsonNumber():
                value = await json_page.number(query, access)
            case model.RabbitQueue():
                value = await rabbitmq.measure(query, access)
            case model.CronWindow():
                value, _ = query.value_at(self._runtime.now())
        return [self._sample(value)]

    def _sample(self, value: float, labels: Labels | None = None) -> Sample:
        series, now = self._source.series, self._runtime.now()
        dimensions = (labels or {}) | series.dimensions
        return Sample(series.name, value, series.namespace, dimensions, series.unit, now)
