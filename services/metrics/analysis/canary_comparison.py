"""The built-in analysis provider: it compares the canary's requests with the stable version's."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import ceil

from msgspec.structs import replace

from tidelog.services.metrics.analysis import confidence
from tidelog.services.metrics.analysis.outlook import outlook
from tidelog.services.metrics.readings.watches import Watches
from tidelog.services.metrics.storage.buckets import Bucket
from tidelog.services.metrics.storage.gaps import is_jitter
from tidelog.services.metrics.storage.windows import Watch
from tidelog.shared.messages.samples import OWN_NAMESPACE, with_namespace
from tidelog.shared.model.analysis.measurements import Comparison, Progress, Traffic
from tidelog.shared.model.analysis.providers import Builtin
from tidelog.shared.model.analysis.run import AnalysisRun
from tidelog.shared.model.base import Instant

LOOK_BACK_SECONDS = 300
_SPARE_SECONDS = 60
_RECENT_SECONDS = 2
_IDLE_RATIO = 20
"""With this many times fewer requests than the canary, the stable version counts as idle."""


class Comparer:
    def __init__(self, watches: Watches, run: AnalysisRun, rule: Builtin) -> None:
        self._watches = watches
        self._spec = run.spec
        self._rule = rule
        self._is_replacing = run.owner is not None and run.owner.kind == "Release"
        """A release watches rolling updates, in which the old version soon has no requests."""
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
            for name in ("error_rate", "latency", "concurrency")
        }

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as held:
            for watch in self._watched.values():
                held.enter_context(self._watches.watching(watch))
            yield

    async def compare(self, progress: Progress, until: Instant) -> Comparison:
        """Compare the requests since the last measurement, so that none counts twice."""
        watches = self._watched.values()
        await self._watches.caught_up(own_only=self._watches.are_own(watches))
        last = progress.measurements[-1].time if progress.measurements else progress.due
        since = max(last, progress.due - LOOK_BACK_SECONDS)
        windows = [await self._watches.loaded(watch) for watch in watches]
        gaps = (
            gap for window in windows for gap in window.gaps(since, until) if not is_jitter(gap)
        )
        if gap := max(gaps, key=lambda gap: gap.until, default=None):
            since = gap.until
        canary, measured = await self._traffic(self._spec.latest, since, until), until - since
        stable = await self._traffic(self._spec.stable, since, until)
        if self._is_replacing or stable.requests * _IDLE_RATIO < canary.requests:
            # It is idle, as after a blue/green switch. Use its recent history as the baseline.
            since -= LOOK_BACK_SECONDS
            stable = await self._traffic(self._spec.stable, since, until)
        if unfinished := await self._unfinished(stable, since, until):
            # They may yet succeed or fail, so they can delay a pass but cannot fail the canary.
            worst = confidence.rate(canary.errors + unfinished, canary.requests + unfinished)
            error_rate = replace(canary.error_rate, high=worst.high)
            canary = replace(canary, error_rate=error_rate, unfinished=unfinished)
        needs = outlook(self._rule, canary, stable, measured, waited=until - progress.due)
        return Comparison(canary, stable, gap, needs)

    async def _unfinished(self, stable: Traffic, since: Instant, until: Instant) -> int:
        """A request that hangs is not logged until its client gives up, but it is in flight.

        So are healthy requests and WebSockets. By Little's law, their number is the canary's
        request rate times the time for which the stable version keeps a request.
        """
        latest, recently = self._spec.latest, until - _RECENT_SECONDS
        in_flight = await self._summary(latest, "concurrency", recently, until)
        if not in_flight.count:
            return 0
        ended = await self._summary(latest, "error_rate", recently, until)
        # There is one sample a second, so their total is in request-seconds.
        baseline = await self._summary(self._spec.stable, "concurrency", since, until)
        seconds_each = baseline.total / stable.requests if stable.requests else 0
        allowed = seconds_each * self._rule.latency_factor + self._rule.latency_slack
        return max(0, int(in_flight.least - allowed * ended.count / _RECENT_SECONDS))

    async def _summary(self, version: str, name: str, since: Instant, until: Instant) -> Bucket:
        return (await self._watches.loaded(self._watched[version, name])).summary(since, until)

    async def _traffic(self, version: str, since: Instant, until: Instant) -> Traffic:
        outcomes = await self._summary(version, "error_rate", since, until)
        times = await self._summary(version, "latency", since, until)
        errors = min(max(round(outcomes.total), 0), outcomes.count)
        return Traffic(
            outcomes.count,
            errors,
            confidence.rate(errors, outcomes.count),
            confidence.percentile(times, self._rule.latency_percentile),
        )
