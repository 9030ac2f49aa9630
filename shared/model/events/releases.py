"""A release's events. The registry records and applies it, and the rollout controller steers it."""

from typing import Literal

from msgspec.structs import replace

from tidelog.shared.model.base import Ref, Stamp
from tidelog.shared.model.config.release import STACK_LABEL, Failure, Release, ReleaseSpec
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.world import World

_CHANGES_SHOWN = 10


class ReleaseEvent(Event[Release], kw_only=True):
    """It belongs in the history of the Stack too."""

    stack: Ref

    @property
    def related(self) -> tuple[Ref, ...]:
        return (self.stack,)


class ReleaseRecorded(ReleaseEvent):
    spec: ReleaseSpec

    def words(self) -> str:
        spec = self.spec
        changes = ", ".join(map(str, spec.changes[:_CHANGES_SHOWN])) or "nothing"
        if (more := len(spec.changes) - _CHANGES_SHOWN) > 0:
            changes += f" and {more} more"
        goal = f", to go back to release {spec.rollback_to}" if spec.rollback_to else ""
        return f"Recorded as release {spec.number} of {self.stack}{goal}. It changes {changes}."

    def fold(self, world: World, at: Stamp) -> None:
        labels = {STACK_LABEL: self.stack.name}
        world.put(Release.create(self.resource, self.spec, at, labels=labels, owner=self.stack))


class StageStarted(ReleaseEvent):
    """Asks the registry to apply a stage."""

    index: int
    description: str

    def words(self) -> str:
        return f"Started {self.description}."

    def change(self, release: Release, at: Stamp) -> Release:
        started = at.time if release.started is None else release.started
        return replace(
            release,
            phase="Progressing",
            stage=self.index,
            started=started,
            since=at.time,
            because=at.id,
        )


class StageApplied(ReleaseEvent):
    index: int
    hook: Ref | None = None
    refusal: str = ""

    def words(self) -> str:
        if self.refusal:
            return f"Cannot apply stage {self.index + 1}: {self.refusal}."
        return f"Applied stage {self.index + 1}."

    def change(self, release: Release, at: Stamp) -> Release:
        went_back = (at.id.position,) if release.spec.rollback_to else ()
        return replace(
            release,
            applied_stage=self.index,
            refusal=self.refusal,
            hooks=(*release.hooks, self.hook) if self.hook else release.hooks,
            went_back_in=release.went_back_in + went_back,
            since=at.time,
            because=at.id if self.refusal else release.because,
        )

    @property
    def is_warning(self) -> bool:
        return bool(self.refusal)


class ReleaseAborted(ReleaseEvent):
    """Asks the registry to put back the last good release."""

    failure: Failure
    returns_to: int | None = None

    def words(self) -> str:
        back = f", back to release {self.returns_to}" if self.returns_to else ""
        return f"Aborted{back}: {self.failure.message}."

    def change(self, release: Release, at: Stamp) -> Release:
        return replace(
            release,
            phase="RollingBack",
            failure=self.failure,
            returns_to=self.returns_to,
            since=at.time,
            because=at.id,
        )

    @property
    def is_warning(self) -> bool:
        return True


class ReleaseReverted(ReleaseEvent):
    def words(self) -> str:
        return "Restored the specs that it had replaced."

    def change(self, release: Release, at: Stamp) -> Release:
        went_back_in = (*release.went_back_in, at.id.position)
        return replace(release, reverted=True, went_back_in=went_back_in, since=at.time)


class ReleaseRewound(ReleaseEvent):
    def words(self) -> str:
        return "The clock went back, so its timers begin again."

    def change(self, release: Release, at: Stamp) -> Release:
        return replace(release, started=at.time, since=at.time)


class ReleaseEnded(ReleaseEvent):
    outcome: Literal["Succeeded", "Failed", "Superseded"]
    note: str = ""

    def words(self) -> str:
        return f"{self.outcome}: {self.note}." if self.note else f"{self.outcome}."

    def change(self, release: Release, at: Stamp) -> Release:
        return replace(release, phase=self.outcome, note=self.note, ended=at.time, because=at.id)

    @property
    def is_warning(self) -> bool:
        return self.outcome == "Failed"


Events = (
    ReleaseRecorded
    | StageStarted
    | StageApplied
    | ReleaseAborted
    | ReleaseReverted
    | ReleaseRewound
    | ReleaseEnded
)
