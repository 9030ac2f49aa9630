"""An AutoScalingGroup's health check. A pod that fails it is stopped and replaced."""

from typing import NamedTuple

from tidelog.services.group_manager.group_pods import Roster
from tidelog.services.group_manager.launching import Launcher
from tidelog.services.group_manager.pods import BURST, stop
from tidelog.shared.model.base import Cause, Instant, Ref
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import PodMarked, PodProtected
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Protect, Scale, SetHealth, Terminate
from tidelog.shared.model.workloads.group import Group, HealthCheck, Resize
from tidelog.shared.model.world import World
from tidelog.shared.rules import resize
from tidelog.shared.rules.decision import Decision, done, subject

YOUNG_SECONDS = 10
LONGEST_BACK_OFF = 300


class Diagnosis(NamedTuple):
    pod: Pod
    symptom: str
    cause: Cause
    due: Instant
    """When to replace it."""
    failures: int = 0
    urgent: bool = True


def diagnose(roster: Roster) -> list[Diagnosis]:
    check = roster.group.spec.health_check
    if check is None or not roster.allows("ReplaceUnhealthy", "Terminate"):
        return []
    findings = (
        Diagnosis(pod, "marked so by hand", pod.because, due=0)
        if pod.unhealthy
        else roster.allows("HealthCheck") and _examine(pod, check, roster.now)
        for pod in roster.members
    )
    return [finding for finding in findings if finding]


def _examine(pod: Pod, check: HealthCheck, now: Instant) -> Diagnosis | None:
    status, started = pod.status, pod.started or pod.created
    cause = status.because or pod.because
    if pod.finished:
        exits = [c.last_exit for c in status.containers.values() if c.last_exit]
        last = max(exits, key=lambda exit_: exit_.time, default=None)
        ended = last.time if last else started
        failures = pod.failures + 1 if ended - started < YOUNG_SECONDS else 0
        symptom = f"it {last}" if last else "it has ended"
        due = pod.wait_ends(ended, _back_off(failures), now)
        return Diagnosis(pod, symptom, cause, due, failures)
    if check.readiness and status.unready and not pod.ready:
        failures = 0 if status.was_ready else pod.failures + 1
        due = pod.wait_ends(started, check.grace + _back_off(failures), now)
        # A replacement that never came up makes way at once, or it would hold up its batch.
        return Diagnosis(pod, status.unready, cause, due, failures, urgent=_is_awaited(pod))
    return None


def _back_off(failures: int) -> float:
    """The first failure is replaced at once. Then 1, 2, 4... seconds, while its reason shows."""
    return 0 if failures < 2 else min(2.0 ** min(failures - 2, 16), LONGEST_BACK_OFF)


def _is_awaited(pod: Pod) -> bool:
    return pod.replaces is not None and not pod.status.was_ready


def replace_unhealthy(roster: Roster, launcher: Launcher) -> list[AnyEvent]:
    """The dead go at once. The merely unready go a batch at a time, in case the fault is shared."""
    due = [found for found in diagnose(roster) if found.due <= roster.now]
    room = max(0, roster.batch - sum(map(_is_awaited, roster.members)))
    chosen = [d for d in due if d.urgent] + [d for d in due if not d.urgent][:room]
    predecessors = {successor.uid: pod.ref for pod, successor in roster.leaving}
    events: list[AnyEvent] = []
    for number, (pod, symptom, cause, _, failures, _) in enumerate(chosen[: BURST // 2], start=1):
        events.append(stop(pod, "Unhealthy", cause, symptom))
        launcher.placer.discount(pod)
        if roster.shortfall + number > 0 and roster.template and roster.allows("Launch"):
            home = pod.host if roster.template.spec.writes_to_host else None
            replaced = predecessors.get(pod.uid, pod.ref)
            events.append(launcher.launch(cause, home, replaced, failures))
    return events


def protect(world: World, command: Protect) -> Decision:
    pod, _ = _checked_pod(world, command.resource)
    event = PodProtected(command.protected, resource=pod.ref, cause=command.who)
    verb = "protected" if command.protected else "unprotected"
    return done(pod.ref, verb, [event] if pod.protected != command.protected else [])


def set_health(world: World, command: SetHealth, now: Instant) -> Decision:
    pod, check = _checked_pod(world, command.resource)
    grace_ends = pod.wait_ends(pod.started or now, check.grace, now)
    if command.respect_grace and not command.healthy and now < grace_ends:
        raise Refused(f"{pod.ref} is in its grace period until {timestamp(grace_ends)}")
    event = PodMarked(command.healthy, resource=pod.ref, cause=command.who)
    verb = "marked healthy" if command.healthy else "marked unhealthy"
    return done(pod.ref, verb, [event] if pod.unhealthy == command.healthy else [])


def terminate(world: World, command: Terminate) -> Decision:
    pod, _ = _checked_pod(world, command.resource)
    assert pod.owner
    size = subject(world, Group, pod.owner).requested_size
    if pod.stop:
        raise Refused(f"{pod.ref} is already stopping")
    if size.desired <= size.minimum:
        raise Refused(f"{pod.owner} is at its minimum of {size.minimum}. Lower that first")
    smaller = Scale(pod.owner, Resize(size.desired - 1), id=command.id, who=command.who)
    events = [*resize.scale(world, smaller).events, stop(pod, "Deleted", command.who)]
    return done(pod.ref, "terminated", events)


def _checked_pod(world: World, ref: Ref) -> tuple[Pod, HealthCheck]:
    pod = subject(world, Pod, ref)
    group = pod.owner and world.get(Group, pod.owner.uid)
    if not group or not group.spec.health_check:
        raise Refused(f"{pod.ref} is not in an AutoScalingGroup")
    return pod, group.spec.health_check
