"""Measures each pending metric of each AnalysisRun in its own task, so none delays another.

A reading carries the number of its measurement, and is resent until the log has that measurement.
So a lost reading is retried, a duplicate counts once, and a restart loses no state.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import structlog

from tidelog.services.metrics.analysis.canary_comparison import Comparer
from tidelog.services.metrics.analysis.http_providers import Ask
from tidelog.services.metrics.readings.watches import Watches
from tidelog.services.metrics.storage.windows import GRACE_SECONDS, Cadence
from tidelog.shared.analysis.arguments import mentioned
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.config import ROLLOUT_CONTROLLER
from tidelog.shared.model.analysis.measurements import Check, Fault, Progress, Result
from tidelog.shared.model.analysis.providers import Prometheus, Web
from tidelog.shared.model.analysis.run import AnalysisRun
from tidelog.shared.model.base import Resource, Seconds, Target, Uid
from tidelog.shared.model.config.resources import Secret
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.inputs import AnalysisReading
from tidelog.shared.runtime.client import send_signal
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.service_names import seen_from
from tidelog.shared.runtime.writer import RETRY_SECONDS

logger = structlog.get_logger()

_RESEND_SECONDS = 1
_CADENCE = Cadence(1, GRACE_SECONDS)
_RECHECK_DIVISOR = 70
"""A comparison is checked again after 1/70 of its age: an old one costs more and changes less."""


class Analyses:
    def __init__(self, runtime: Runtime, watches: Watches, ask: Ask) -> None:
        self._runtime = runtime
        self._watches = watches
        self._ask = ask
        self._tasks: dict[Uid, dict[str, asyncio.Task[None]]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:

            def notice(_: Entry, changed: list[Resource]) -> None:
                for resource in changed:
                    if isinstance(resource, AnalysisRun):
                        self._sync(group, resource.uid)

            with self._runtime.replica.listening(notice):
                for run in self._runtime.world.all(AnalysisRun):
                    self._sync(group, run.uid)
                await asyncio.Future()

    def _sync(self, group: asyncio.TaskGroup, uid: Uid) -> None:
        run, unwanted = self._runtime.world.get(AnalysisRun, uid), self._tasks.pop(uid, {})
        if run:
            for check, _ in run.pending:
                if check.provider.job:
                    continue
                task = unwanted.pop(check.name, None)
                if task is None:
                    task = group.create_task(self._measure(run, check))
                self._tasks.setdefault(uid, {})[check.name] = task
        for task in unwanted.values():
            task.cancel()

    async def _measure(self, run: AnalysisRun, check: Check) -> None:
        await _Measurer(self._runtime, run, check).run(self._watches, self._ask)


class _Measurer:
    """Takes one metric's measurements, until it is cancelled."""

    def __init__(self, runtime: Runtime, run: AnalysisRun, check: Check) -> None:
        self._runtime = runtime
        self._clock = runtime.backend.clock
        self._run = run
        self._check = check

    async def run(self, watches: Watches, ask: Ask) -> None:
        provider = self._check.provider
        if source := provider.prometheus or provider.web:
            await self._measure_periodically(partial(self._ask_once, source, ask))
        elif provider.tidelog:
            comparer = Comparer(watches, self._run, provider.tidelog)
            with comparer.watching():
                await self._measure_periodically(partial(self._compare_until_recorded, comparer))

    @property
    def _progress(self) -> Progress:
        run = self._runtime.world.get(AnalysisRun, self._run.uid) or self._run
        return run.progress[self._check.name]

    async def _measure_periodically(self, measure: Callable[[Progress], Awaitable[None]]) -> None:
        while True:
            progress = self._progress
            # Never wait longer than the interval, even if the last measurement's clock was ahead.
            began = progress.measurements[-1].time if progress.measurements else self._run.created
            await asyncio.sleep(progress.due - max(began, self._clock()))
            try:
                await measure(progress)
            except Exception as error:  # noqa: BLE001 - one failure must not stop the service
                # Only its type, as its text or its traceback could show a secret.
                fault = Fault(f"an internal error in the metrics service: {type(error).__name__}")
                logger.error(fault.message, resource=str(self._run.ref))  # noqa: TRY400
                await self._deliver(progress, fault)

    async def _ask_once(self, source: Prometheus | Web, ask: Ask, progress: Progress) -> None:
        secrets = await self._secrets(source)
        if isinstance(secrets, Fault):
            await self._deliver(progress, secrets)
        else:
            with seen_from(self._runtime, self._run.namespace):
                await self._deliver(progress, await ask(source, secrets, self._clock()))

    async def _compare_until_recorded(self, comparer: Comparer, progress: Progress) -> None:
        while True:
            seen = await comparer.compare(progress, _CADENCE.latest(self._clock()))
            now = self._clock()
            next_check = _CADENCE.after(now + (now - progress.due) / _RECHECK_DIVISOR)
            if await self._send(progress, seen, next_check - now + 0.001):
                return

    async def _deliver(self, progress: Progress, result: Result) -> None:
        while not await self._send(progress, result, _RESEND_SECONDS):
            pass

    async def _send(self, progress: Progress, result: Result, wait_seconds: Seconds) -> bool:
        """Send a reading. Returns whether the measurement has been recorded."""
        run, runtime = self._run, self._runtime
        reading = AnalysisReading(
            self._check.name,
            progress.taken,
            result,
            uid=run.uid,
            generation=run.generation,
            time=runtime.now(),
        )
        await send_signal(runtime.backend.bus, ROLLOUT_CONTROLLER, reading)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_seconds):
                await runtime.replica.until(lambda: self._progress.taken != progress.taken)
        return self._progress.taken != progress.taken

    async def _secrets(self, source: Prometheus | Web) -> dict[str, str] | Fault:
        values = {}
        for name in sorted(mentioned(source)):
            ref = self._run.spec.secrets[name]
            value = (await self._read_secret(Target("Secret", ref.name))).get(ref.key)
            if value is None and not ref.optional:
                return Fault(f"there is no Secret/{ref.name} with the key {ref.key}")
            values[name] = (value or b"").decode(errors="replace")
        return values

    async def _read_secret(self, target: Target) -> dict[str, bytes]:
        while secret := self._runtime.world.find(Secret, self._run.namespace, target):
            try:
                return await self._runtime.backend.vault.get(secret.spec.reference)
            except KeyError:
                break
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
        return {}
