"""A fake host, which starts no processes. It reports its pods through the real agent's rules."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from tidelog.services.agent.claims import ClaimKeeper, unique_name
from tidelog.services.agent.rules import RULES
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Backend, Unavailable
from tidelog.shared.model.base import Instant, Ref, Resource, Seconds, Uid
from tidelog.shared.model.compute.host import HostSpec
from tidelog.shared.model.compute.pod import ContainerStatus, Exit, Pod
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.host_reports import HostReport, ObservedPod, PodReport
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.model.world import World
from tidelog.shared.rules.one_writer import drain_timeout, why_wait
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together


@dataclass(frozen=True)
class PodBehavior:
    """How a fake pod behaves."""

    starts_after: Seconds = 0.1
    gets_ready: bool = True
    ready_after: Seconds = 0
    """From when it has started."""
    crashes: bool = False
    """At every start, at once."""
    completes: bool = False
    """As soon as it has started."""
    stops_after: Seconds = 0.1


class FakeHost:
    def __init__(self, name: str, spec: HostSpec, backend: Backend) -> None:
        self.name = name
        self.pod_behavior: Callable[[Pod], PodBehavior] = lambda _: PodBehavior()
        self.pods: dict[Uid, ObservedPod] = {}
        """The pods' actual state. Like real pods, they outlive the agent."""
        self.claims: set[Uid] = set()
        """The claims whose data is on its disk."""
        self.sends_heartbeats = True
        self._admitted: dict[Uid, Pod] = {}
        """The pods that have been allowed to start."""
        self._waiting: set[Uid] = set()
        self._spec = spec
        self._backend = backend
        self._pids = count(1000)
        self._stopping: set[Uid] = set()
        self._unreported: set[Uid] = set()
        self._changed = asyncio.Event()

    def build(self) -> Runtime:
        return Runtime(subjects.agent(self.name), RULES, self._backend, self._work)

    def adopt(self, pod: Pod) -> None:
        """Before the agent starts, add a pod that is already running, as the world shows it."""
        was, self._admitted[pod.uid] = pod.status, pod
        self.pods[pod.uid] = ObservedPod(
            was.phase, was.address, was.ports, was.containers, pod.ready, was.unready
        )

    def kill(self, pod: Pod, signal: int = 9) -> None:
        self.end(pod, Exit("Error", self._now(), signal=signal))

    def end(self, pod: Pod, how: Exit) -> None:
        """End its processes. Its restart policy says whether they start again."""
        self._exit(pod, how)
        if self.pods[pod.uid].phase != "Failed":
            self._start(pod)

    def complete(self, pod: Pod) -> None:
        """Its processes exit with status 0, and are not started again."""
        self._exit(pod, Exit("Completed", self._now(), code=0))
        self._update(pod.uid, phase="Succeeded")

    def set_ready(self, pod: Pod, *, ready: bool) -> None:
        self._update(pod.uid, ready=ready, unready="" if ready else "its readiness probe failed")

    async def _work(self, runtime: Runtime) -> None:
        def follow(_: Entry, changed: list[Resource]) -> None:
            for resource in changed:
                if isinstance(resource, Pod) and resource.host == self.name:
                    self._reconcile(resource.uid, runtime.world)
            self._admit(runtime.world)

        await runtime.submit(HostReport(self.name, self._spec))
        with runtime.replica.listening(follow):
            for uid in [*self.pods, *(pod.uid for pod in runtime.world.pods_on(self.name))]:
                self._reconcile(uid, runtime.world)
            self._admit(runtime.world)
            self._unreported.update(self.pods)
            storage = dict.fromkeys(("process", "docker"), self)
            claims = ClaimKeeper(runtime, self.name, storage, self._running)
            await run_together(self._report(runtime), self._send_heartbeats(), claims.run())

    def location(self, claim: Claim) -> str:
        return unique_name(claim)

    async def provision(self, claim: Claim) -> None:
        self.claims.add(claim.uid)

    async def remove(self, claim: Claim) -> bool:
        self.claims.discard(claim.uid)
        return True

    def _running(self) -> Iterator[tuple[Ref, PodSpec]]:
        for uid, pod in self._admitted.items():
            if not self.pods[uid].stopped and self.pods[uid].phase in {"Pending", "Running"}:
                yield pod.ref, pod.template.spec

    def _admit(self, world: World) -> None:
        for uid in sorted(self._waiting):
            pod = world.get(Pod, uid)
            if pod and not pod.stop and not why_wait(world, pod, self._running()):
                self._waiting.remove(uid)
                self._admitted[uid] = pod
                delay = self.pod_behavior(pod).starts_after
                asyncio.get_running_loop().call_later(delay, self._start, pod)

    async def _report(self, runtime: Runtime) -> None:
        while True:
            self._changed.clear()
            seen = {uid: self.pods[uid] for uid in sorted(self._unreported) if uid in self.pods}
            self._unreported.clear()
            await runtime.submit(PodReport(seen))
            await self._changed.wait()

    async def _send_heartbeats(self) -> None:
        while self.sends_heartbeats:
            with suppress(Unavailable):
                await self._backend.bus.publish(subjects.HEARTBEAT, self.name.encode())
            await asyncio.sleep(subjects.HEARTBEAT_SECONDS)

    def _reconcile(self, uid: Uid, world: World) -> None:
        later = asyncio.get_running_loop().call_later
        pod = world.get(Pod, uid)
        if pod is None:
            self.pods.pop(uid, None)
            self._admitted.pop(uid, None)
            self._waiting.discard(uid)
            self._stopping.discard(uid)
            return
        if uid not in self.pods:
            self.pods[uid] = ObservedPod()
            self._waiting.add(uid)
        if pod.draining:
            timeout = drain_timeout(world, pod)
            later(timeout, self._give_up_drain, uid, timeout)
        elif pod.stop and uid not in self._stopping:
            self._stopping.add(uid)
            later(min(self.pod_behavior(pod).stops_after, pod.stop.grace), self._stop, uid)

    def _start(self, pod: Pod) -> None:
        if pod.uid not in self.pods or pod.uid in self._stopping:
            return
        pod_behavior, before = self.pod_behavior(pod), self.pods[pod.uid].containers
        containers = {
            container.name: ContainerStatus(
                started=self._now(),
                running=True,
                pid=next(self._pids),
                restarts=last.restarts + 1 if (last := before.get(container.name)) else 0,
                last_exit=last.last_exit if last else None,
            )
            for container in pod.template.spec.containers
        }
        is_ready = pod_behavior.gets_ready and not pod_behavior.ready_after
        self._update(pod.uid, phase="Running", containers=containers, ready=is_ready, unready="")
        if pod_behavior.gets_ready and pod_behavior.ready_after:
            asyncio.get_running_loop().call_later(
                pod_behavior.ready_after, self._get_ready, pod.uid
            )
        if pod_behavior.crashes:
            self._exit(pod, Exit("Error", self._now(), code=1))
        elif pod_behavior.completes:
            self.complete(pod)

    def _get_ready(self, uid: Uid) -> None:
        if uid in self.pods and uid not in self._stopping:
            self._update(uid, ready=True)

    def _exit(self, pod: Pod, how: Exit) -> None:
        containers = {
            name: replace(container, running=False, pid=None, last_exit=how)
            for name, container in self.pods[pod.uid].containers.items()
        }
        phase = "Failed" if pod.template.spec.restart_policy in {"Never", "OnReboot"} else "Running"
        self._update(pod.uid, phase=phase, containers=containers, ready=False, unready=f"it {how}")

    def _give_up_drain(self, uid: Uid, waited: Seconds) -> None:
        if uid in self.pods and uid not in self._stopping:
            self._update(uid, drain_waited=waited)

    def _stop(self, uid: Uid) -> None:
        if uid in self.pods:
            self._update(uid, stopped=True, ready=False)

    def _update(self, uid: Uid, **changes: object) -> None:
        self.pods[uid] = replace(self.pods[uid], **changes)
        self._unreported.add(uid)
        self._changed.set()

    def _now(self) -> Instant:
        return round(self._backend.clock(), 3)
