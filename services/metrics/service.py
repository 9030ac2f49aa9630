"""The metrics service. It writes no events, and uses the runtime for state and leadership."""

import asyncio
from functools import partial

import structlog
from msgspec.structs import replace

from tidelog.services.metrics.analysis import http_providers
from tidelog.services.metrics.analysis.analyses import Analyses
from tidelog.services.metrics.forecasting.forecasts import Forecasts
from tidelog.services.metrics.ingest.recorder import Recorder
from tidelog.services.metrics.ingest.validation import IngestStats
from tidelog.services.metrics.queries import Queries
from tidelog.services.metrics.readings.alarms import AlarmReadings
from tidelog.services.metrics.readings.autoscalers import AutoscalerReadings
from tidelog.services.metrics.readings.watches import Watches
from tidelog.services.metrics.sources.builtin import BuiltinMetrics
from tidelog.services.metrics.sources.metric_source import plan_source
from tidelog.services.metrics.sources.polling import Polling
from tidelog.services.metrics.sources.scraping import plan_scrape
from tidelog.services.metrics.storage.history import History
from tidelog.services.metrics.storage.jetstream import stream_store
from tidelog.services.metrics.storage.memory import memory_store
from tidelog.services.metrics.storage.store import Store
from tidelog.shared.backend.interface import Backend, Fenced, Unavailable
from tidelog.shared.backend.jetstream import NatsBackend
from tidelog.shared.config import METRICS
from tidelog.shared.rules.decision import NO_RULES
from tidelog.shared.runtime.health import Health
from tidelog.shared.runtime.own_samples import publish_samples
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together
from tidelog.shared.runtime.writer import RETRY_SECONDS

logger = structlog.get_logger()

_SHOWN_SOURCES = 20


def build(backend: NatsBackend) -> Runtime:
    return _Metrics(backend, stream_store(backend.connection), http_providers.ask)


def build_in_memory(
    backend: Backend,
    store: Store | None = None,
    ask: http_providers.Ask = http_providers.ask_nobody,
) -> Runtime:
    """Give it the same `memory_store(backend)` each time, and history survives a restart."""
    return _Metrics(backend, store or memory_store(backend), ask)


class _Metrics(Runtime):
    def __init__(self, backend: Backend, store: Store, ask: http_providers.Ask) -> None:
        super().__init__(METRICS, NO_RULES, backend, lambda _: self._measure())
        self._store = store
        self._ask = ask
        self._stats = IngestStats()
        self._polling = Polling(self)
        self._parts: tuple[History | Watches, ...] = ()
        self.problem = "reading its history"
        self.details.update(samples=self._stats.shown(), series=0)

    def health(self) -> Health:
        health = super().health()
        problem = health.problem or next((part.problem for part in self._parts if part.problem), "")
        troubled = [state for state in self._polling.states.values() if state.trouble]
        sources = {
            "polled": len(self._polling.states),
            "troubled": len(troubled),
            "troubles": [
                {
                    "resource": str(s.resource),
                    "namespace": s.resource.namespace,
                    "reason": s.trouble,
                }
                for s in troubled[:_SHOWN_SOURCES]
            ],
        }
        details = health.details | {"sources": sources}
        return replace(health, ready=not problem, problem=problem, details=details)

    async def _measure(self) -> None:
        while True:
            try:
                await self._measure_from_store()
            except Unavailable as error:
                self.problem = str(error)
            except Fenced:
                # A previous leader's last append can land late. Unstored samples are still queued.
                logger.info("metric history has moved on, so it is read again")
            await asyncio.sleep(RETRY_SECONDS)

    async def _measure_from_store(self) -> None:
        history = History(self._store, self.backend.clock)
        recorder = Recorder(self, self._store, history, self._stats)
        watches = Watches(history, recorder.catch_up, self.backend.clock, recorder)
        # A simulation polls nothing: it must not reach the network, nor wake with nothing to do.
        if isinstance(self.backend, NatsBackend):
            self._polling = Polling(
                self,
                partial(plan_scrape, self, watches.is_watched, asyncio.Lock()),
                partial(plan_source, self, self.backend.connection),
            )
        forecasts = Forecasts(self.world, history, partial(publish_samples, self, "sources"))
        parts = (
            recorder.run,
            watches.run,
            self._polling.run,
            BuiltinMetrics(self, watches, when_unwatched=isinstance(self.backend, NatsBackend)).run,
            Queries(self, history, watches, recorder.live, self._polling).run,
            Analyses(self, watches, self._ask).run,
            forecasts.run,
            AutoscalerReadings(self, watches, recorder.live, forecasts, self._polling.failures).run,
            AlarmReadings(self, watches, recorder.live).run,
        )
        async with self._store.buffer.open(), self._store.own_buffer.open():
            await recorder.recover()
            self.problem, self._parts = "", (history, watches)
            try:
                await run_together(*(run() for run in parts))
            finally:
                self.problem, self._parts = "reading its history", ()
