"""Answers the gateway's queries, like CloudWatch's ListMetrics and GetMetricStatistics."""

import asyncio
from math import gcd

from tidelog.services.metrics.ingest.validation import admit, over_limit
from tidelog.services.metrics.readings.watches import Watches
from tidelog.services.metrics.series import LiveSeries, Series, parse, series_of
from tidelog.services.metrics.sources.polling import Polling
from tidelog.services.metrics.storage.buckets import MINUTE, Bucket
from tidelog.services.metrics.storage.history import History
from tidelog.services.metrics.storage.windows import Watch, Window
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.messages.samples import is_built_in
from tidelog.shared.model.alarms.alarm import percentile_of
from tidelog.shared.model.log import codec
from tidelog.shared.runtime.runtime import Runtime

_decode = codec.decoder(q.Question)
_MAX_CONCURRENT = 2


class Queries:
    def __init__(
        self,
        runtime: Runtime,
        history: History,
        watches: Watches,
        live: LiveSeries,
        polling: Polling,
    ) -> None:
        self._runtime = runtime
        self._history = history
        self._watches = watches
        self._live = live
        self._polling = polling
        self._slots = asyncio.Semaphore(_MAX_CONCURRENT)

    async def run(self) -> None:
        async with self._runtime.backend.bus.serve(q.SUBJECT, self._receive):
            await asyncio.Event().wait()

    async def _receive(self, data: bytes) -> bytes:
        try:
            if isinstance(question := _decode(data), q.Admit):
                return codec.encode(self._admit(question))
            async with asyncio.timeout(q.TIMEOUT_SECONDS), self._slots:
                return codec.encode(await self._answer(question))
        except TimeoutError:
            problem = "reading that history takes too long. Ask for less, or for whole minutes"
        except (Unavailable, *codec.UNREADABLE) as error:
            problem = str(error)
        return codec.encode(q.Declined(problem))

    def _admit(self, question: q.Admit) -> q.Admitted:
        now, limit = self._runtime.now(), self._runtime.world.settings.max_series
        rejected = {}
        for index, name in enumerate(question.series):
            series = series_of(name.namespace, name.name, name.dimensions, name.unit)
            if series not in self._live.heard and not admit(
                series, now, limit, self._live, self._history.windows.watches_of
            ):
                rejected[index] = over_limit(name.name, limit)
        return q.Admitted(rejected)

    async def _answer(
        self, question: q.ListSeries | q.GetStatistics | q.Summarize | q.GetSource
    ) -> q.Answer:
        if isinstance(question, q.GetSource):
            return self._polling.states.get(question.uid) or q.Declined("none yet")
        await self._watches.caught_up()
        if isinstance(question, q.ListSeries):
            return self._list(question)
        if isinstance(question, q.Summarize):
            return await self._summaries(question)
        return await self._statistics(question)

    def _list(self, question: q.ListSeries) -> q.SeriesList:
        # Filter on the series' text, which is fast, and parse only the page that is returned.
        pairs = [f"\n{key}\t{value}\n" for key, value in question.dimensions.items()]
        found = sorted(
            series
            for series in self._live.heard
            if all(pair in series for pair in pairs) and _is_named(series, question)
        )
        page = found[question.offset : question.offset + question.limit]
        return q.SeriesList([q.Listed(parse(s), self._live.heard[s]) for s in page], len(found))

    async def _statistics(self, question: q.GetStatistics) -> q.Statistics:
        window = _Range(question)
        await self._history.read([window])
        periods = window.periods(question.start, question.end, question.period)
        return q.Statistics(
            [_datapoint(start, bucket, question.statistics) for start, bucket in periods.items()],
            tuple(parse(series).unit for series in sorted(window.read)),
        )

    async def _summaries(self, question: q.Summarize) -> q.Summaries:
        start, end, windows = question.start, question.end, {}
        for name, statistic in question.statistics.items():
            watch = Watch.matching(
                question.namespace,
                name,
                question.selector,
                width=gcd(start, end, MINUTE),
                span=0,
                percentiles=percentile_of(statistic) is not None,
            )
            windows[name] = Window(watch, start)
        await self._history.read([*windows.values()], until=end)
        return q.Summaries(
            [
                q.Summary(name, dimensions, value)
                for name, window in windows.items()
                for dimensions, bucket in window.each(start, end)[: q.MAX_SERIES]
                if (value := bucket.statistic(question.statistics[name])) is not None
            ]
        )


def _is_named(series: Series, question: q.ListSeries) -> bool:
    namespace, name, _ = series.split("\n", 2)
    if question.namespace not in {None, namespace} or question.name not in {None, name}:
        return False
    if question.scope in {None, namespace}:
        return True
    own = parse(series).dimensions.get("namespace", "default")
    return is_built_in(namespace) and own == question.scope


def _datapoint(start: int, bucket: Bucket, statistics: tuple[str, ...]) -> q.Period:
    values = ((name, bucket.statistic(name)) for name in statistics)
    return q.Period(start, bucket.count, {name: v for name, v in values if v is not None})


class _Range(Window):
    """A window with one bucket for each period of a query, however far in the past."""

    def __init__(self, question: q.GetStatistics) -> None:
        series = question.series
        watch = Watch.exactly(
            series.namespace,
            series.name,
            series.dimensions,
            series.unit,
            width=gcd(question.period, question.start, MINUTE),
            span=0,
            percentiles=any(percentile_of(name) is not None for name in question.statistics),
        )
        super().__init__(watch, question.start)
        self._question = question
        self.read: set[Series] = set()

    def _bucket_for(self, series: Series, time: int) -> Bucket:
        start, period = self._question.start, self._question.period
        if time >= self._question.end:
            return Bucket()
        self.read.add(series)
        return super()._bucket_for(series, time - (time - start) % period)
