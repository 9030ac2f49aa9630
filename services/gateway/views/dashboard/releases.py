"""Releases: each stack's latest on the overview, and all of a stack's on its own page."""

from msgspec import Struct

from tidelog.services.gateway.views.dashboard.problems import ProblemRow
from tidelog.services.gateway.views.kinds.release import summary
from tidelog.services.gateway.views.release_progress import (
    ReleaseProgress,
    release_message,
    release_progress,
)
from tidelog.services.replay.past import Moment
from tidelog.shared.model.base import EventId, Ref
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.config.release import Phase, Release
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.events.releases import ReleaseAborted
from tidelog.shared.model.world import World
from tidelog.shared.rules.releases.history import releases_of


class ReleaseRow(Struct, rename="camel"):
    ref: Ref
    """Its stack."""
    number: int
    phase: Phase
    who: str
    created: str
    changes: str
    message: str


class ReleaseDetail(Struct, rename="camel"):
    release: ReleaseProgress
    because: EventId
    failed_at: str | None
    """When it was aborted, just before its workloads went back."""
    has_logs: bool
    """Whether the pod that made it fail still exists."""


class ReleasesPage(Struct):
    ref: Ref
    problems: list[ProblemRow]
    releases: list[ReleaseDetail]
    """Newest first."""


def release_rows(world: World) -> list[ReleaseRow]:
    return [
        ReleaseRow(
            ref=stack.ref,
            number=latest.number,
            phase=latest.phase,
            who=latest.spec.who,
            created=timestamp(latest.created),
            changes=summary(latest),
            message=release_message(world, latest),
        )
        for stack in world.all(Stack)
        for latest in releases_of(world, stack)[-1:]
    ]


def releases_page(moment: Moment, stack: Stack, problems: list[ProblemRow]) -> ReleasesPage:
    members = {(each.kind, each.name) for each in stack.spec.resources} | {("Stack", stack.name)}
    own = [
        each
        for each in problems
        if each.ref.namespace == stack.namespace and (each.ref.kind, each.ref.name) in members
    ]
    details = [_detail(moment, each) for each in reversed(releases_of(moment.world, stack))]
    return ReleasesPage(stack.ref, own, details)


def _detail(moment: Moment, release: Release) -> ReleaseDetail:
    aborts = (e for e in moment.history.events(release.uid) if e.type == ReleaseAborted.__name__)
    pod = release.failure.pod if release.failure else None
    return ReleaseDetail(
        release=release_progress(moment.world, release, moment.now),
        because=release.because,
        failed_at=next((timestamp(each.time, "milliseconds") for each in aborts), None),
        has_logs=pod is not None and pod.uid in moment.world.resources,
    )
