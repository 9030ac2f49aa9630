"""The agent's main loop: run the pods that are assigned to this host, and report their status."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice

from tidelog.services.agent.admission import Admission
from tidelog.services.agent.config_sources import ConfigSources
from tidelog.services.agent.drain_timers import DrainTimers
from tidelog.services.agent.driver import Driver
from tidelog.services.agent.pod_runner import PodRunner
from tidelog.services.agent.store import PodDirectory, PodStore
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.model.base import Resource, Seconds, Uid
from tidelog.shared.model.compute.host import Host, HostSpec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import ConfigMap, Secret
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.host_reports import HostReport, PodReport
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

_PODS_PER_COMMIT = 200
_BATCH_SECONDS = 0.005
_RETRY_SECONDS = 1.0
_HOUSEKEEPING_SECONDS = 1.0


class Agent:
    """Pod runners never wait for a commit, so pods are still managed while NATS is down."""

    def __init__(
        self,
        runtime: Runtime,
        host: str,
        store: PodStore,
        drivers: Mapping[str, Driver],
        host_spec: Callable[[], HostSpec],
    ) -> None:
        self.runners: dict[Uid, PodRunner] = {}
        self._runtime = runtime
        self._world = runtime.world
        self._host = host
        self._store = store
        self._drivers = drivers
        self._host_spec = host_spec
        self._sources = ConfigSources(runtime.world, runtime.backend.vault)
        self.admission = Admission(runtime.world, store)
        self._tasks: dict[Uid, asyncio.Task[None]] = {}
        self._drains = DrainTimers(runtime.world, self._drain_timed_out)
        self._unreported: dict[Uid, PodRunner] = {}
        self._needs_report = asyncio.Event()

    def host_changed(self) -> None:
        self._needs_report.set()

    async def run(self) -> None:
        try:
            with self._runtime.replica.listening(self._on_commit):
                for pod in self._world.pods_on(self._host):
                    self._sync_pod(pod)
                for pod_dir in self._store.present:
                    if pod_dir.record.ref.uid not in self.runners:
                        self._adopt(pod_dir).terminate()
                await run_together(
                    self._report_status(), self._send_heartbeats(), self._do_housekeeping()
                )
        finally:
            tasks = list(self._tasks.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _on_commit(self, _: Entry, changed: list[Resource]) -> None:
        self.admission.recheck()
        for resource in changed:
            if isinstance(resource, Pod) and resource.host == self._host:
                self._sync_pod(resource)
            elif isinstance(resource, ConfigMap | Secret):
                self._sources.on_change(resource)
            elif isinstance(resource, Host) and resource.name == self._host:
                self.host_changed()
            elif isinstance(resource, Workload):
                self._drains.update_all()

    def _sync_pod(self, last_known: Pod) -> None:
        pod, runner = self._world.get(Pod, last_known.uid), self.runners.get(last_known.uid)
        if pod is None or pod.host != self._host:
            if runner:
                runner.update(last_known)
                runner.terminate()
            return
        if runner is None:
            if pod.status.stopped:
                return
            runner = self._adopt(self._store.directory_for(pod))
        runner.update(pod)
        self._drains.update(pod)

    def _drain_timed_out(self, uid: Uid, waited: Seconds) -> None:
        self.runners[uid].drain_waited = waited
        self._queue_report(uid)

    def _adopt(self, pod_dir: PodDirectory) -> PodRunner:
        uid, driver = pod_dir.record.ref.uid, self._drivers[pod_dir.spec.driver]
        runner = PodRunner(
            pod_dir, driver, self._sources, partial(self._queue_report, uid), self.admission
        )
        self.runners[uid] = runner
        self._tasks[uid] = asyncio.create_task(self._run_pod(uid))
        if pod_dir.record.address:
            self._queue_report(uid)  # The previous agent may have died with status unreported.
        return runner

    async def _run_pod(self, uid: Uid) -> None:
        await self.runners[uid].run()
        del self.runners[uid], self._tasks[uid]
        self.admission.forget(uid)
        self._sources.forget(uid)
        self._drains.forget(uid)

    def _queue_report(self, uid: Uid) -> None:
        self._unreported[uid] = self.runners[uid]
        self.admission.recheck()
        self._needs_report.set()

    async def _report_status(self) -> None:
        """Report status changes. Those that happen during one commit are batched into the next."""
        while True:
            self._needs_report.clear()
            await self._runtime.submit(HostReport(self._host, self._host_spec()))
            self._runtime.problem = ""
            while batch := dict(islice(self._unreported.items(), _PODS_PER_COMMIT)):
                for uid in batch:
                    del self._unreported[uid]
                report = PodReport({uid: runner.status() for uid, runner in batch.items()})
                if (await self._runtime.submit(report)).errors:
                    self._unreported = batch | self._unreported
                    await asyncio.sleep(_RETRY_SECONDS)
            await self._needs_report.wait()
            await asyncio.sleep(_BATCH_SECONDS)

    async def _send_heartbeats(self) -> None:
        while True:
            with suppress(Unavailable):
                await self._runtime.backend.bus.publish(subjects.HEARTBEAT, self._host.encode())
            await asyncio.sleep(subjects.HEARTBEAT_SECONDS)

    async def _do_housekeeping(self) -> None:
        """Delete expired logs, and refresh what `tidelog status` shows."""
        while True:
            await asyncio.sleep(_HOUSEKEEPING_SECONDS)
            self._store.expire(time.time())
            host_errors = {
                runner.pod_dir.record.ref.name: runner.host_error
                for runner in self.runners.values()
                if runner.host_error
            }
            self._runtime.details |= {"pods": len(self.runners), "troubled": host_errors}
