"""A Release: a numbered revision of a Stack, which goes through as a whole or not at all.

The rollout controller decides each step, and the registry, which alone writes specs, applies it.
"""

from typing import Any, Literal

from tidelog.shared.model.base import Instant, Ref, Resource, Seconds, Spec, Stamp, Target, Value
from tidelog.shared.model.document import Document

DEPENDS_ON = "tidelog.io/depends-on"
"""An annotation that lists, by name, the workloads and hooks that one starts after."""
STACK_LABEL = "tidelog.io/stack"

Phase = Literal["Pending", "Progressing", "RollingBack", "Succeeded", "Failed", "Superseded"]


def release_name(stack: str, number: int) -> str:
    return f"{stack}.v{number}"


def split_name(name: str) -> tuple[str, int | None]:
    """The stack and the number in a release's name. A stack's own name has no number."""
    stack, _, digits = name.rpartition(".v")
    is_number = stack and digits.isdecimal() and len(digits) < 10
    return (stack, int(digits)) if is_number else (name, None)


class Change(Value):
    """How one resource differs from the last good release. It never has a Secret's values."""

    resource: Target
    verb: Literal["created", "configured", "deleted"]
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.resource} ({self.detail or self.verb})"


class Stage(Value):
    """Documents that are applied together. The next stage waits until they are ready."""

    purpose: Literal["Configure", "Hook", "Workloads", "Watch", "Finish"]
    documents: tuple[int, ...] = ()
    """Indexes into the release's documents. Finish applies them all, and prunes."""


class ReleaseSpec(Spec):
    stack: str
    number: int
    who: str
    documents: tuple[Document, ...]
    """Pinned, with the Stack's own among them."""
    stages: tuple[Stage, ...]
    changes: tuple[Change, ...] = ()
    adopted: tuple[Document, ...] = ()
    """What existed without belonging to a release, as it was. A failure restores it."""
    rollback_to: int | None = None
    timeout: Seconds | None = None
    """For the whole release. With None, each stage has a limit of its own."""


class Failure(Value):
    message: str
    resource: Target | None = None
    pod: Ref | None = None
    """The pod whose output shows what went wrong."""
    container: str = ""


class Release(Resource, kw_only=True):
    spec: ReleaseSpec

    # The rollout controller writes these.
    phase: Phase = "Pending"
    stage: int = -1
    started: Instant | None = None
    ended: Instant | None = None
    failure: Failure | None = None
    returns_to: int | None = None
    """After a failure, the last good release, if there is one."""
    note: str = ""
    """What else there is to say about how it ended."""

    # The registry writes these.
    applied_stage: int = -1
    reverted: bool = False
    refusal: str = ""
    """Why the registry could not apply the stage."""
    hooks: tuple[Ref, ...] = ()
    """The Jobs that it has created for its hooks."""
    went_back_in: tuple[int, ...] = ()
    """The commits that applied an earlier release's specs. Their rollouts run no canary."""

    since: Instant
    """When it reached its phase or its stage."""

    @classmethod
    def initial_status(cls, _spec: ReleaseSpec, at: Stamp) -> dict[str, Any]:
        return {"since": at.time}

    @property
    def number(self) -> int:
        return self.spec.number

    @property
    def finished(self) -> bool:
        return self.ended is not None

    @property
    def is_active(self) -> bool:
        """At most one of a stack's releases is."""
        return self.phase in {"Progressing", "RollingBack"}

    @property
    def awaits_registry(self) -> bool:
        if self.phase == "RollingBack":
            return not self.reverted
        return self.phase == "Progressing" and self.applied_stage < self.stage

    def documents_of(self, stage: Stage) -> list[Document]:
        return [self.spec.documents[index] for index in stage.documents]

    def stage_words(self, index: int) -> str:
        stages = self.spec.stages
        names = ", ".join(f"{d.kind}/{d.name}" for d in self.documents_of(stages[index]))
        what = {
            "Configure": "configuration",
            "Hook": f"the hook {names}",
            "Workloads": ", ".join(
                f"{d.kind}/{d.name}"
                for d in self.documents_of(stages[index])
                if d.kind != "Service"
            ),
            "Watch": "watching for crashes and errors",
            "Finish": "applying the rest, and pruning",
        }[stages[index].purpose]
        return f"stage {index + 1} of {len(stages)}: {what}"
