"""Events that the rollout controller writes about a rollout's progress."""

from typing import Literal

from msgspec import field
from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Ref, Seconds, Stamp
from tidelog.shared.model.common.formatting import count, duration, timestamp
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.workloads.deployment import Deployment, Idle, Progress
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.strategies import Step
from tidelog.shared.model.world import World


class ProgressEvent(Event[Deployment], kw_only=True):
    revision: int

    def change(self, deployment: Deployment, at: Stamp) -> Deployment:
        # A Deployment that has only adopted ReplicaSets has no progress yet.
        before = deployment.progress or Progress("", at.time, at.id, at.time, at.time)
        return replace(deployment, progress=self.advance(before, at), because=at.id)

    def advance(self, progress: Progress, at: Stamp, /) -> Progress:
        raise NotImplementedError


def _enter_step(progress: Progress, step: int, at: Stamp) -> Progress:
    return replace(
        progress,
        step=step,
        by=at.id,
        since=at.time,
        last_progress=at.time,
        elapsed=0,
        most_ready=0,
        stalled=False,
    )


class StepFinished(ProgressEvent):
    index: int
    of: int
    out_of: int
    step: Step | None
    """None after the last step, when the rollout was waiting only for its background analysis."""
    promoted: bool = False
    overruled: Ref | None = None
    """The inconclusive run that was promoted past. A background run is then started again."""

    def words(self) -> str:
        words = f"Revision {self.revision} {'was promoted past' if self.promoted else 'finished'}"
        if self.step:
            words += f" step {self.index + 1} of {self.of}: {self.step.words(self.out_of)}"
        else:
            words += " its background analysis"
        return f"{words} ({self.overruled} was inconclusive)." if self.overruled else f"{words}."

    def advance(self, progress: Progress, at: Stamp) -> Progress:
        attempt = progress.attempt + bool(self.overruled)
        return replace(
            _enter_step(progress, self.index + 1, at), attempt=attempt, skip_steps=not self.step
        )


Shortcut = Literal["Promoted", "RollbackWindow", "StillRunning", "GoingBack", "NoTraffic"]
_SHORTCUT_WORDS: dict[Shortcut, str] = {
    "Promoted": "it was promoted in full",
    "RollbackWindow": "it is within the rollback window",
    "StillRunning": "it was active a moment ago, and still has its pods",
    "GoingBack": "its stack is going back to a good release",
    "NoTraffic": "a pod of it has run, and at zero replicas it has no traffic to be judged by",
}


class StepsSkipped(ProgressEvent):
    reason: Shortcut

    def words(self) -> str:
        reason = _SHORTCUT_WORDS[self.reason]
        return f"Revision {self.revision} skips its remaining steps and analysis, as {reason}."

    def advance(self, progress: Progress, at: Stamp) -> Progress:
        return replace(_enter_step(progress, progress.step, at), skip_steps=True, aborted="")


class StartedOver(ProgressEvent):
    plan_hash: str = field(name="course")
    retried: bool

    def words(self) -> str:
        why = "it was retried" if self.retried else "its steps changed"
        return f"Revision {self.revision} starts from the beginning, as {why}."

    def advance(self, progress: Progress, at: Stamp) -> Progress:
        attempt = progress.attempt + 1
        return Progress(self.plan_hash, progress.started, at.id, at.time, at.time, attempt=attempt)


class PauseChanged(ProgressEvent):
    paused: bool

    def words(self) -> str:
        return f"Rollout of revision {self.revision} {'paused' if self.paused else 'resumed'}."

    def advance(self, progress: Progress, at: Stamp) -> Progress:
        return replace(progress, paused=self.paused, by=at.id, last_progress=at.time, stalled=False)


class IdleChanged(ProgressEvent):
    """The workload has gone to zero replicas during a rollout, or has come back."""

    idle: Idle
    restarts_deadline: bool
    restarts_analysis: bool

    def words(self) -> str:
        return {
            "Asleep": f"Is asleep, with revision {self.revision} yet to be rolled out.",
            "Stopped": f"Is scaled to zero, so revision {self.revision} waits to be scaled up.",
            "": f"Has replicas again, so the rollout of revision {self.revision} continues.",
        }[self.idle]

    def advance(self, progress: Progress, at: Stamp) -> Progress:
        elapsed = progress.elapsed if progress.idle else max(0, at.time - progress.since)
        return replace(
            progress,
            by=progress.by if progress.stalled else at.id,
            idle=self.idle,
            elapsed=elapsed,
            since=at.time - elapsed,
            last_progress=at.time if self.restarts_deadline else progress.last_progress,
            attempt=progress.attempt + self.restarts_analysis,
        )


class RevisionProved(ProgressEvent):
    def words(self) -> str:
        return f"A pod of revision {self.revision} became available, so it needs no trial pod."

    def advance(self, progress: Progress, at: Stamp) -> Progress:
        return replace(progress, by=at.id, proven=True, last_progress=at.time, stalled=False)


class Progressed(ProgressEvent):
    """Resets the progress deadline. Written only when that is about to pass, so it is rare."""

    ready: int
    last_progress: Instant = field(name="moved")

    def words(self) -> str:
        return f"Revision {self.revision} is progressing, with {count(self.ready, 'pod')} ready."

    def advance(self, progress: Progress, at: Stamp) -> Progress:
        return replace(
            progress,
            by=at.id,
            last_progress=self.last_progress,
            most_ready=self.ready,
            stalled=False,
        )


class ProgressRewound(ProgressEvent):
    since: Instant

    def words(self) -> str:
        return (
            f"The clock went back from {timestamp(self.since)}. "
            f"Any pause or analysis of revision {self.revision} begins again."
        )

    def advance(self, progress: Progress, at: Stamp) -> Progress:
        started, attempt = min(progress.started, at.time), progress.attempt + 1
        return replace(
            progress,
            started=started,
            since=at.time,
            elapsed=0,
            last_progress=at.time,
            attempt=attempt,
        )

    @property
    def is_warning(self) -> bool:
        return True


class DeadlineExceeded(ProgressEvent):
    deadline: Seconds
    available: int
    size: int

    def words(self) -> str:
        return (
            f"Revision {self.revision} made no progress for {duration(self.deadline)}, "
            f"with {self.available} of {count(self.size, 'pod')} available."
        )

    def advance(self, progress: Progress, at: Stamp) -> Progress:
        return replace(progress, by=at.id, stalled=True)

    @property
    def is_warning(self) -> bool:
        return True


class Aborted(ProgressEvent):
    """Traffic and pods go back to the stable version. The spec still names the aborted one."""

    stable: int
    reason: str

    def words(self) -> str:
        return f"Revision {self.revision} is aborted, back to {self.stable}: {self.reason}."

    def advance(self, progress: Progress, at: Stamp) -> Progress:
        return replace(progress, by=at.id, since=at.time, aborted=self.reason)

    @property
    def is_warning(self) -> bool:
        return True


class RolledOut(Event[Deployment]):
    revision: int
    idle: bool = False

    def words(self) -> str:
        if self.idle:
            return f"Revision {self.revision} is rolled out: it has run, and no pod is wanted now."
        return f"Revision {self.revision} is rolled out: its pods are up, and have the traffic."

    def change(self, deployment: Deployment, at: Stamp) -> Deployment:
        progress = replace(deployment.progress, stalled=False) if deployment.progress else None
        return replace(deployment, rolled_out=self.revision, progress=progress, because=at.id)

    def apply_side_effects(self, world: World, deployment: Deployment, at: Stamp) -> None:
        for group in world.children(Group, deployment.uid):
            if (old := group.revision) and old.stable != (old.number == self.revision):
                new = replace(old, stable=not old.stable, retired=at.time if old.stable else None)
                world.put(replace(group, revision=new))


Events = (
    StepFinished
    | StepsSkipped
    | StartedOver
    | PauseChanged
    | IdleChanged
    | RevisionProved
    | Progressed
    | ProgressRewound
    | DeadlineExceeded
    | Aborted
    | RolledOut
)
