"""Turns an agent's status reports into events. A report with nothing new writes no event."""

from tidelog.shared.model.base import THIS_COMMIT, Cause, EventId, Instant, Ref, Target, derive_uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import ContainerStatus, Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.agent import (
    ContainerExited,
    ContainerStarted,
    ContainerWaiting,
    DrainTimedOut,
    PodFinished,
    PodReady,
    PodRunning,
    PodStopped,
    PodUnready,
)
from tidelog.shared.model.events.claims import ClaimFailed, ClaimProvisioned, ClaimRemoved
from tidelog.shared.model.events.hosts import HostJoined, NameProblemsChanged
from tidelog.shared.model.log.host_reports import (
    ClaimReport,
    HostReport,
    NamesReport,
    ObservedPod,
    PodReport,
)
from tidelog.shared.model.log.inputs import Input
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, Rules

_NO_STATUS = ContainerStatus()


def decide(world: World, given: Input, _: Instant) -> Decision:
    events: list[AnyEvent] = []
    if isinstance(given, HostReport):
        events += _join(world, given)
    elif isinstance(given, NamesReport):
        host = world.host(given.host)
        if host and host.name_problems != given.problems:
            cause = f"host {host.name}"
            events.append(NameProblemsChanged(given.problems, resource=host.ref, cause=cause))
    elif isinstance(given, ClaimReport):
        events += _claim_events(world, given)
    elif isinstance(given, PodReport):
        for uid, seen in given.pods.items():
            pod = world.get(Pod, uid)
            if pod and not pod.status.stopped and not _is_stale(pod, seen):
                _PodEvents(pod, events).record(seen)
    return Decision(events)


RULES = Rules(decide)


def _join(world: World, report: HostReport) -> list[AnyEvent]:
    host = world.find(Host, "", Target("Host", report.name))
    if host and host.spec == report.spec:
        return []
    ref = host.ref if host else Ref("Host", "", report.name, derive_uid("Host", report.name))
    return [HostJoined(report.spec, resource=ref, cause=f"host {report.name}")]


def _claim_events(world: World, report: ClaimReport) -> list[AnyEvent]:
    claim = world.get(Claim, report.uid)
    if claim is None:
        return []
    ref, cause = claim.ref, claim.because
    if report.removed:
        return [ClaimRemoved(report.had_data, resource=ref, cause=cause)]
    if report.location not in {"", claim.location}:
        return [ClaimProvisioned(report.location, resource=ref, cause=cause)]
    if report.problem not in {"", claim.problem}:
        return [ClaimFailed(report.problem, resource=ref, cause=f"host {claim.host}")]
    return []


def _is_stale(pod: Pod, seen: ObservedPod) -> bool:
    return not seen.stopped and any(
        _progress(seen.containers.get(name, _NO_STATUS)) < _progress(known)
        for name, known in pod.status.containers.items()
    )


def _progress(status: ContainerStatus) -> tuple[int, Instant, bool]:
    """Orders a container's statuses.

    Exit times are not used, as the clock may have stepped back.
    """
    return status.restarts, status.started or 0, bool(status.last_exit) and not status.running


class _PodEvents:
    """Builds one pod's events within a commit. Each event may be the cause of the next."""

    def __init__(self, pod: Pod, events: list[AnyEvent]) -> None:
        self._pod = pod
        self._events = events
        self._observer = f"host {pod.host}"
        self._latest: Cause = pod.status.because or pod.because
        self._exit: Cause | None = None

    def record(self, seen: ObservedPod) -> None:
        pod, status = self._pod, self._pod.status
        if not pod.finished:
            for name, container in seen.containers.items():
                self._container(name, status.containers.get(name, _NO_STATUS), container)
        if seen.drain_waited is not None and pod.draining:
            waited = seen.drain_waited
            self._add(DrainTimedOut(waited, pod.attachments, resource=pod.ref, cause=pod.because))
        if seen.stopped:
            if pod.stop:
                self._add(PodStopped(resource=pod.ref, cause=pod.because))
        elif pod.finished:
            return
        elif seen.phase in {"Succeeded", "Failed"}:
            self._add(PodFinished(seen.phase, resource=pod.ref, cause=self._latest))
        else:
            known = (status.phase, status.address, status.ports, status.own_ip)
            where = (seen.address, seen.ports, seen.own_ip)
            if seen.phase == "Running" and (seen.phase, *where) != known:
                self._add(PodRunning(*where, resource=pod.ref, cause=self._latest))
            self._readiness(seen)

    def _container(self, name: str, known: ContainerStatus, seen: ContainerStatus) -> None:
        ref, exited_by = self._pod.ref, known.exited_by
        ended = seen.last_exit if seen.last_exit != known.last_exit else None
        started = seen.started if seen.started != known.started else None

        def note_exit(restarts: int) -> EventId:
            assert ended
            cause = self._pod.because if self._pod.stop else self._observer
            self._exit = self._add(
                ContainerExited(name, ended, restarts, resource=ref, cause=cause)
            )
            return self._exit

        # A container can start and exit between two reports, so the events come in either order.
        if ended and seen.running:
            exited_by = note_exit(max(known.restarts, seen.restarts - 1))
        if started is not None and (seen.running or ended):
            identity = (seen.restarts, seen.pid, seen.container_id)
            cause = exited_by or self._pod.because
            self._add(ContainerStarted(name, started, *identity, resource=ref, cause=cause))
        if ended and not seen.running:
            exited_by = note_exit(seen.restarts)
        if seen.waiting and (ended or seen.waiting != known.waiting):
            cause_of_wait: Cause = self._observer
            if seen.waiting.reason == "CrashLoopBackOff" and exited_by:
                cause_of_wait = exited_by
            self._add(ContainerWaiting(name, seen.waiting, resource=ref, cause=cause_of_wait))

    def _readiness(self, seen: ObservedPod) -> None:
        pod = self._pod
        if seen.ready:
            # After an exit, record PodReady again even if the pod was ready: it resets
            # `ready_since`.
            if not pod.ready or self._exit:
                self._add(PodReady(resource=pod.ref, cause=self._latest))
        elif pod.ready or seen.unready not in {"", pod.status.unready}:
            cause = self._exit or self._observer
            self._add(PodUnready(seen.unready, resource=pod.ref, cause=cause))

    def _add(self, event: AnyEvent) -> EventId:
        self._latest = added = EventId(THIS_COMMIT, len(self._events))
        self._events.append(event)
        return added
