"""Measures the host's pods and its disk, for metrics, `tidelog top` and the list of problems."""

import asyncio
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil
import structlog

from tidelog.services.agent import usage_metrics
from tidelog.services.agent.driver import Driver, Usage
from tidelog.services.agent.store import Attempt
from tidelog.shared.messages.pod_access import HostUsage, Used
from tidelog.shared.runtime.own_samples import publish_samples
from tidelog.shared.runtime.runtime import Runtime

_HOST_SAMPLE_SECONDS = 0.25

logger = structlog.get_logger()


class UsageMonitor:
    def __init__(
        self, runtime: Runtime, host: str, directory: Path, drivers: Mapping[str, Driver]
    ) -> None:
        self._runtime = runtime
        self._host = host
        self._directory = directory
        self._drivers = drivers
        self._latest: dict[Attempt, Usage] = {}

    async def run(self) -> None:
        runtime = self._runtime
        self._measure_disk()
        while True:
            # In the middle of each second, so that each one-second period gets just one sample.
            await asyncio.sleep(1.5 - time.time() % 1)
            self._latest = await self._measure_pods()
            samples = usage_metrics.samples(runtime.world, self._latest, runtime.now())
            if (free := self._measure_disk()) is not None:
                samples.append(usage_metrics.disk_sample(self._host, free, runtime.now()))
            await publish_samples(runtime, "agent", samples)

    async def current(self) -> HostUsage:
        """The latest CPU and memory of the host and of its containers."""
        pods: dict[str, dict[str, Used]] = {}
        for attempt, used in self._latest.items():
            containers = pods.setdefault(attempt.pod_dir.record.ref.uid, {})
            containers[attempt.container.name] = Used(*used)
        percents = await asyncio.to_thread(psutil.cpu_percent, _HOST_SAMPLE_SECONDS, percpu=True)
        memory = psutil.virtual_memory()
        used_now = Used(sum(percents) / 100, memory.total - memory.available)
        return HostUsage(used_now, Used(len(percents), memory.total), pods)

    async def _measure_pods(self) -> dict[Attempt, Usage]:
        usage: dict[Attempt, Usage] = {}
        for driver in self._drivers.values():
            try:
                usage |= await driver.measure()
            except OSError as error:
                logger.warning("cannot measure pods", error=str(error))
        return usage

    def _measure_disk(self) -> int | None:
        """Returns the free bytes. The alarms service reads the rest from the agent's health."""
        with suppress(OSError):
            _, used, free = shutil.disk_usage(self._directory)
            disk = {"path": str(self._directory), "used": used, "free": free}
            self._runtime.details["disk"] = disk
            return free
        return None
