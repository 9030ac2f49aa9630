"""What is wrong with the pods of one workload. However many have a symptom, it counts once."""

from collections.abc import Iterator, Sequence

from tidelog.shared.model.base import EventId, Instant
from tidelog.shared.model.common.formatting import count, duration
from tidelog.shared.model.compute.pod import CANNOT_PULL, LAPSES_KEPT, Pod
from tidelog.shared.model.problems.problem import Symptom, inconclusive
from tidelog.shared.rules.problems.commands import command

_BACK_OFF = "CrashLoopBackOff"
_SHORTEST_RECOVERY, _LONGEST_RECOVERY = 30, 600
_REPLACEMENTS_IN_A_LOOP = 3
_FLAPPING_WINDOW, _STEADY_SECONDS = 300, 180


def of_pods(pods: Sequence[Pod], now: Instant) -> Iterator[Symptom]:
    """`pods` are those that have not been asked to stop."""
    found: dict[str, list[Symptom]] = {}
    for pod in pods:
        if _is_suspect(pod):
            for symptom in _of_pod(pod, now):
                found.setdefault(symptom.reason, []).append(symptom)
    for reason, symptoms in found.items():
        if not (sure := [each for each in symptoms if each.conclusive]):
            yield inconclusive(reason)
            continue
        first = sure[0]
        share = f" {len(sure)} of {count(len(pods), 'pod')} are affected." if sure[1:] else ""
        yield Symptom(reason, first.message + share, first.command, first.cause)


def _is_suspect(pod: Pod) -> bool:
    """A quick test, which nearly all of a large workload's pods fail."""
    status = pod.status
    return status.ready_since is None or bool(status.lapses or pod.failures or pod.restarts)


def _of_pod(pod: Pod, now: Instant) -> Iterator[Symptom]:
    if pod.unplaced:
        message = f"{pod.ref} cannot be placed: {pod.unplaced}."
        yield Symptom("Unschedulable", message, command("describe", pod.ref), pod.because)
    if blocked := _blocked_start(pod):
        yield blocked
    # A Job's pods may fail as often as its backoffLimit allows.
    if not pod.runs_a_job and (crash := _crash_loop(pod, now) or _failed_replacements(pod, now)):
        yield crash
    elif flapping := _flapping(pod, now):
        yield flapping


def _latest(pod: Pod) -> EventId:
    return pod.status.because or pod.because


def _blocked_start(pod: Pod) -> Symptom | None:
    for name, container in pod.status.containers.items():
        if (waiting := container.waiting) and waiting.is_failure and waiting.reason != _BACK_OFF:
            reason = "ImagePullFailed" if waiting.reason in CANNOT_PULL else "CannotStart"
            message = f"{pod.ref} cannot start its container {name}: {waiting.message}."
            return Symptom(reason, message, command("describe", pod.ref), _latest(pod))
    return None


def _crash_loop(pod: Pod, now: Instant) -> Symptom | None:
    """A first crash is followed by a restart at once, so a container that stays down is looping."""
    recovering = False
    for name, container in pod.status.containers.items():
        if pod.finished or not (last := container.last_exit):
            continue
        backs_off = container.waiting is not None and container.waiting.reason == _BACK_OFF
        if backs_off or not (container.running or container.waiting or last.reason == "Completed"):
            message = f"{pod.ref} keeps crashing: its container {name} {last}."
            has_run = last.reason != "StartError"
            look = command("logs", pod.ref, "-c", name) if has_run else command("describe", pod.ref)
            return Symptom("CrashLoop", message, look, container.exited_by or _latest(pod))
        if container.running and container.restarts:
            # It has recovered once it has run for twice as long as it did before the crash.
            needed = min(max(2 * pod.status.last_run, _SHORTEST_RECOVERY), _LONGEST_RECOVERY)
            recovering |= now < pod.wait_ends(container.started or 0, needed, now)
    return inconclusive("CrashLoop") if recovering else None


def _failed_replacements(pod: Pod, now: Instant) -> Symptom | None:
    """An AutoScalingGroup replaces a pod that fails, rather than restart it."""
    if pod.failures < _REPLACEMENTS_IN_A_LOOP:
        return None
    if pod.finished:
        message = f"{pod.ref} failed soon after it started, as did the {pod.failures} before it."
        return Symptom("CrashLoop", message, command("logs", pod.ref), _latest(pod))
    settled = pod.started is not None and now >= pod.wait_ends(pod.started, _SHORTEST_RECOVERY, now)
    return None if settled else inconclusive("CrashLoop")


def _flapping(pod: Pod, now: Instant) -> Symptom | None:
    ages = [abs(now - time) for time in pod.status.lapses]
    if not ages or min(ages) >= _STEADY_SECONDS:
        return None
    exits = (container.last_exit for container in pod.status.containers.values())
    crashed = any(last and abs(now - last.time) < _FLAPPING_WINDOW for last in exits)
    if len(ages) < LAPSES_KEPT or max(ages) > _FLAPPING_WINDOW or crashed:
        return inconclusive("ReadinessFlapping")
    message = (
        f"{pod.ref} has lost its readiness {LAPSES_KEPT} times within {duration(_FLAPPING_WINDOW)}."
    )
    return Symptom("ReadinessFlapping", message, command("describe", pod.ref), _latest(pod))
