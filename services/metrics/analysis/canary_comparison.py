"""The built-in analysis provider: it compares the canary's requests with the stable version's."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import ceil

from tidelog.services.metrics.analysis import confidence
from tidelog.services.metrics.readings.watches import Watches
from tidelog.services.metrics.storage.windows import Watch
from tidelog.shared.messages.samples import OWN_NAMESPACE, with_namespace
from tidelog.shared.model.analysis.measurements import Comparison, Progress, Traffic
from tidelog.shared.model.analysis.providers import Builtin
from tidelog.shared.model.analysis.run import AnalysisRun
from tidelog.shared.model.base import Instant

LOOK_BACK_SECONDS = 300
_SPARE_SECONDS = 60
_IDLE_RATIO = 20
"""With this many times fewer requests than the canary, the stable version counts as idle."""


class Comparer:
    def __init__(self, watches: Watches, run: AnalysisRun, rule: Builtin) -> None:
        self._watches = watches
        self._spec = run.spec
        self._rule = rule
        services = {
            run.spec.latest: rule.canary_service or rule.service,
            run.spec.stable: rule.service,
        }
        self._watched = {
            (version, name): Watch.exactly(
                OWN_NAMESPACE,
                name,
                with_namespace({"service": service, "version": version}, run.namespace),
                width=1,
                span=ceil(rule.timeout) + 2 * LOOK_BACK_SECONDS + _SPARE_SECONDS,
                percentiles=name == "latency",
            )
            for version, service in services.items()
            for name in ("error_rate", "latency")
        }

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as held:
            for watch in self._watched.values():
                held.enter_context(self._watches.watching(watch))
            yield

    async def compare(self, progress: Progress, until: Instant) -> Comparison:
        """Compare the requests since the last measurement, so that none counts twice."""
        await self._watches.caught_up()
        last = progress.measurements[-1].time if progress.measurements else progress.due
        since = max(last, progress.due - LOOK_BACK_SECONDS)
        canary = await self._traffic(self._spec.latest, since, until)
        stable = await self._traffic(self._spec.stable, since, until)
        if stable.requests * _IDLE_RATIO < canary.requests:
            # It is idle, as after a blue/green switch. Use its recent history as the baseline.
            stable = await self._traffic(self._spec.stable, since - LOOK_BACK_SECONDS, until)
        return Comparison(canary, stable)

    async def _traffic(self, version: str, since: Instant, until: Instant) -> Traffic:
        outcomes, times = [
            (await self._watches.loaded(self._watched[version, name])).summary(since, until)
            for name in ("error_rate", "latency")
        ]
        errors = min(max(round(outcomes.total), 0), outcomes.count)
        return Traffic(
            outcomes.count,
            errors,
            confidence.rate(errors, outcomes.count),
            confidence.percentile(times, self._rule.latency_percentile),
        )
