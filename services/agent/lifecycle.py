"""When a container runs again, when a probe has its say, and what that makes of a pod. No I/O."""

import signal
from collections.abc import Mapping

from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Seconds, Value
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.compute.pod import ContainerStatus, Exit, Phase, Waiting
from tidelog.shared.model.compute.pod_template import Container, PodSpec, Probe

GOOD_RUN_SECONDS = 600
"""A run this long wipes out the crashes before it."""

_TICK = 0.001


class Life(Value):
    """One container's story so far. The agent keeps it on disk."""

    status: ContainerStatus = ContainerStatus()
    run: int = 0
    """The number of its latest run, which may not have started yet."""
    over: bool = False
    """That run has ended."""
    restart: bool = False
    """That run counts as a restart, from when it starts or fails to."""
    crashes: int = 0
    """How many runs in a row ended early."""
    halted: bool = False
    """Tidelog was shut down, so the end of this run is no fault of the container's."""
    signalled: bool = False
    """This run has had its preStop and its TERM."""


def back_off(failures: int) -> Seconds:
    """Nothing after the first failure in a row, then 10, 20, 40... up to 300."""
    return 0 if failures < 2 else min(300, 10 << min(failures - 2, 5))


def began(life: Life, time: Instant, pid: int | None, container_id: str | None) -> Life:
    status = replace(
        life.status,
        started=_after(life.status, time),
        running=True,
        restarts=life.status.restarts + life.restart,
        pid=pid,
        container_id=container_id,
        waiting=None,
    )
    return replace(life, status=status, restart=False)


def ended(life: Life, how: Exit) -> Life:
    status = life.status
    how = replace(how, time=_after(status, how.time))
    lasted = how.time - (status.started or 0) if status.running else 0
    crashes = 0 if life.halted else 1 if lasted >= GOOD_RUN_SECONDS else life.crashes + 1
    restarts = status.restarts + life.restart
    status = replace(status, running=False, restarts=restarts, waiting=None, last_exit=how)
    return replace(life, status=status, over=True, restart=False, crashes=crashes)


def next_run(life: Life) -> Life:
    return Life(life.status, life.run + 1, restart=not life.halted, crashes=life.crashes)


def _after(status: ContainerStatus, time: Instant) -> Instant:
    """A container's times only go forward, whatever the clock does: that shows a late report."""
    latest = max(status.started or 0, status.last_exit.time if status.last_exit else 0)
    return round(max(time, latest + _TICK), 3)


def as_asked(how: Exit) -> Exit:
    """To die of the TERM that it was sent is to end well."""
    obeyed = how.signal == signal.SIGTERM or how.code == 128 + signal.SIGTERM
    return replace(how, reason="Completed") if obeyed else how


def as_halted(spec: PodSpec, how: Exit) -> Exit:
    if spec.restart_policy == "Never":
        return Exit("Lost", how.time, message="Tidelog was shut down")
    return replace(how, reason="Completed", message="Tidelog was shut down")


def is_done(spec: PodSpec, container: Container, life: Life) -> bool:
    """Whether it has ended for good."""
    if not life.over:
        return False
    if spec.restart_policy == "Never":
        return True
    if spec.restart_policy == "OnReboot":
        return not life.halted and not _ended_as(life, "Lost")
    once = spec.restart_policy == "OnFailure" or container in spec.init_containers
    return once and succeeded(life) and not life.halted


def succeeded(life: Life) -> bool:
    return _ended_as(life, "Completed")


def _ended_as(life: Life, reason: str) -> bool:
    return life.status.last_exit is not None and life.status.last_exit.reason == reason


def restart_delay(life: Life, now: Instant) -> Seconds:
    assert life.status.last_exit
    return max(0, back_off(life.crashes) - max(0, now - life.status.last_exit.time))


def crash_loop(life: Life) -> Waiting:
    pause = duration(back_off(life.crashes))
    return Waiting("CrashLoopBackOff", f"it {life.status.last_exit}; the next try is after {pause}")


def phase(spec: PodSpec, lives: Mapping[str, Life]) -> Phase:
    def done(container: Container) -> bool:
        return is_done(spec, container, lives[container.name])

    if any(done(c) and not succeeded(lives[c.name]) for c in spec.init_containers):
        return "Failed"
    main = [lives[container.name] for container in spec.containers]
    if all(map(done, spec.containers)):
        return "Succeeded" if all(map(succeeded, main)) else "Failed"
    started = all(life.status.started for life in main)
    return "Running" if started else "Pending"


class Streak(Value):
    """A probe's latest results, for as long as they have been the same."""

    passed: bool = False
    length: int = 0

    def then(self, *, passed: bool) -> "Streak":
        return Streak(passed, self.length + 1 if passed == self.passed else 1)

    def decides(self, probe: Probe) -> bool:
        """True once for each streak, as it reaches its threshold."""
        return self.length == (probe.success_threshold if self.passed else probe.failure_threshold)
