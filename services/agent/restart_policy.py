"""Restart policy, CrashLoopBackOff, and the pod phase that follows from them. No I/O."""

import signal
from collections.abc import Mapping

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Labels, Seconds, Value
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.compute.pod import ContainerStatus, Exit, Phase, Waiting
from tidelog.shared.model.compute.pod_template import RESTART, Container, PodSpec

BACK_OFF_RESET_SECONDS = 600
"""A container that has run for this long has its back-off reset."""

_TICK_SECONDS = 0.001


class ContainerState(Value):
    """One container's state. It is stored on disk, so the fields keep their stored names."""

    status: ContainerStatus = ContainerStatus()
    attempt: int = field(default=0, name="run")
    """The number of its latest attempt, which may not have started yet."""
    exited: bool = field(default=False, name="over")
    """That attempt has exited."""
    restart: bool = False
    """That attempt will add to the restart count once it starts, or fails to start."""
    crashes: int = 0
    """How many attempts in a row exited before BACK_OFF_RESET_SECONDS."""
    halted: bool = False
    """The attempt was stopped by a shutdown of Tidelog, so its exit is not a crash."""
    signalled: bool = False
    """The preStop hook has run and SIGTERM has been sent."""
    startup_passed: bool = False
    """The attempt's startup probe has passed, so it is not run again."""


def back_off(failures: int) -> Seconds:
    """No delay after the first failure in a row, then 10, 20, 40... up to 300 seconds."""
    if failures < 2:
        return 0
    return min(300, 10 << min(failures - 2, 5))


def record_start(
    state: ContainerState, time: Instant, pid: int | None, container_id: str | None
) -> ContainerState:
    status = replace(
        state.status,
        started=_monotonic(state.status, time),
        running=True,
        restarts=state.status.restarts + state.restart,
        pid=pid,
        container_id=container_id,
        waiting=None,
    )
    return replace(state, status=status, restart=False)


def record_exit(state: ContainerState, result: Exit) -> ContainerState:
    status = state.status
    result = replace(result, time=_monotonic(status, result.time))
    lasted = result.time - (status.started or 0) if status.running else 0
    if state.halted:
        crashes = 0
    elif lasted >= BACK_OFF_RESET_SECONDS:
        crashes = 1
    else:
        crashes = state.crashes + 1
    restarts = status.restarts + state.restart
    status = replace(status, running=False, restarts=restarts, waiting=None, last_exit=result)
    return replace(state, status=status, exited=True, restart=False, crashes=crashes)


def next_attempt(state: ContainerState) -> ContainerState:
    return ContainerState(
        state.status, state.attempt + 1, restart=not state.halted, crashes=state.crashes
    )


def _monotonic(status: ContainerStatus, time: Instant) -> Instant:
    """Keep a container's times increasing even if the clock steps back.

    The rules rely on this to recognize a stale report.
    """
    latest = max(status.started or 0, status.last_exit.time if status.last_exit else 0)
    return round(max(time, latest + _TICK_SECONDS), 3)


def after_stop(result: Exit) -> Exit:
    """A container that exits because of the SIGTERM that it was sent counts as Completed."""
    by_sigterm = result.signal == signal.SIGTERM or result.code == 128 + signal.SIGTERM
    return replace(result, reason="Completed") if by_sigterm else result


def after_halt(spec: PodSpec, result: Exit) -> Exit:
    if spec.restart_policy == "Never":
        return Exit("Lost", result.time, message="Tidelog was shut down")
    return replace(result, reason="Completed", message="Tidelog was shut down")


def is_done(spec: PodSpec, container: Container, state: ContainerState) -> bool:
    """Whether it has exited and will not be restarted."""
    if not state.exited or container.is_sidecar:
        return False
    if spec.restart_policy == "Never":
        return True
    if spec.restart_policy == "OnReboot":
        return not state.halted and not _ended_as(state, "Lost")
    once = spec.restart_policy == "OnFailure" or container in spec.init_containers
    return once and succeeded(state) and not state.halted


def is_left_exited(annotations: Labels, state: ContainerState) -> bool:
    """Whether it has exited by itself, and the pod's RESTART annotation leaves it so."""
    if not state.exited or state.halted or _ended_as(state, "Lost"):
        return False
    policy = annotations.get(RESTART)
    return policy == "no" or (policy == "on-failure" and succeeded(state))


def succeeded(state: ContainerState) -> bool:
    return _ended_as(state, "Completed")


def _ended_as(state: ContainerState, reason: str) -> bool:
    return state.status.last_exit is not None and state.status.last_exit.reason == reason


def restart_delay(state: ContainerState, now: Instant) -> Seconds:
    assert state.status.last_exit
    return max(0, back_off(state.crashes) - max(0, now - state.status.last_exit.time))


def crash_loop(state: ContainerState) -> Waiting:
    pause = duration(back_off(state.crashes))
    return Waiting(
        "CrashLoopBackOff", f"it {state.status.last_exit}; the next try is after {pause}"
    )


def outcome(spec: PodSpec, states: Mapping[str, ContainerState]) -> Phase | None:
    """How the pod ends, once only its sidecars are left. How they exit makes no difference."""

    def done(container: Container) -> bool:
        return is_done(spec, container, states[container.name])

    if any(done(c) and not succeeded(states[c.name]) for c in spec.init_containers):
        return "Failed"
    if all(map(done, spec.containers)):
        return "Succeeded" if all(succeeded(states[c.name]) for c in spec.containers) else "Failed"
    return None


def phase(spec: PodSpec, states: Mapping[str, ContainerState]) -> Phase:
    ending = outcome(spec, states)
    if ending and not any(states[sidecar.name].status.running for sidecar in spec.sidecars):
        return ending
    started = all(states[container.name].status.started for container in spec.containers)
    return "Running" if started else "Pending"
