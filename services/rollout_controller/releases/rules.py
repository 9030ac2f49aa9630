"""The control loop of a release. It decides each step, and waits for the registry to apply it."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from tidelog.services.rollout_controller.releases import error_rates, ports
from tidelog.shared.model.base import Cause, Instant, Resource, Seconds, Target, Uid
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.release import Failure, Release
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.releases import (
    ReleaseAborted,
    ReleaseEnded,
    ReleaseRewound,
    StageStarted,
)
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision
from tidelog.shared.rules.documents import find_live
from tidelog.shared.rules.releases.history import has_way_back, last_good, releases_with, siblings
from tidelog.shared.rules.releases.hooks import has_running_hook
from tidelog.shared.rules.releases.progress import (
    Part,
    ReleaseState,
    containers,
    has_crashed,
    last_exit,
    why_unready,
)

STAGE_TIMEOUT: Seconds = 600
_WATCH_AFTER_CRASH: Seconds = 30
"""Longer than the usual watch, since an app that is slow to start is slow to crash again."""
_RESYNC_SECONDS: Seconds = 1
"""Timeouts pass, and pods become available, with no change in the log."""


def to_reconcile(world: World, resource: Resource) -> Iterator[Uid]:
    if isinstance(resource, Release):
        yield from (each.uid for each in siblings(world, resource))
        # A workload at zero replicas runs a trial pod only while it is being released.
        live = (find_live(world, each) for each in resource.spec.documents)
        yield from (each.uid for each in live if isinstance(each, Deployment))
        return
    while resource.owner and (owner := world.resources.get(resource.owner.uid)):
        resource = owner
    yield from (each.uid for each in releases_with(world, resource) if each.is_active)


def reconcile(world: World, release: Release, now: Instant) -> Decision:
    releases = siblings(world, release)
    if not releases or release.awaits_registry:
        return Decision()
    if release.phase != "Progressing" and (events := error_rates.stop_runs(world, release)):
        return Decision(events)
    if release.finished:
        return Decision()
    newer = releases[-1] if releases[-1].number > release.number else None
    if release.phase == "Pending":
        return Decision(_begin(release, releases, newer))
    if is_ahead(max(release.since, release.started or 0), now):
        assert release.owner
        rewound = ReleaseRewound(stack=release.owner, resource=release.ref, cause=release.because)
        return Decision([rewound])
    state = ReleaseState(world, release, now)
    events = _roll_back(state, newer) if release.failure else _advance(state, newer)
    return Decision(events, now + _RESYNC_SECONDS)


def _begin(release: Release, releases: list[Release], newer: Release | None) -> list[AnyEvent]:
    if newer:
        return _superseded(release, newer)
    return [] if any(each.is_active for each in releases) else _next_stage(release)


def _advance(state: ReleaseState, newer: Release | None) -> list[AnyEvent]:  # noqa: PLR0911
    release, purpose = state.release, state.release.spec.stages[state.release.stage].purpose
    if release.refusal:
        return _abort(state, Failure(release.refusal), release.because)
    if purpose == "Finish":
        return _end(release, "Succeeded", "", release.because)
    if failure := next((part.failure for part in state.parts if part.failure), None):
        return _abort(state, failure, _cause_of(state, failure))
    if found := error_rates.failure(state):
        return _abort(state, *found)
    # A migration is never cut short for a newer release, nor run beside that one's.
    if newer and not has_running_hook(state.world, release):
        return _superseded(release, newer)
    if events := error_rates.start_runs(state):
        return events
    waiting = [part for part in state.parts if not part.ready or _crashed_recently(state, part)]
    if waiting or (purpose == "Watch" and not _has_watched(state)):
        failure = _timeout(state, waiting)
        return _abort(state, failure, release.because) if failure else []
    if purpose == "Watch" and (failure := ports.failure(state)):
        return _abort(state, failure, _cause_of(state, failure))
    return _next_stage(release)


def _crashed_recently(state: ReleaseState, part: Part) -> bool:
    """Without a readiness probe, a pod is ready between its crashes. So the last stage waits."""
    if state.release.spec.stages[state.release.stage].purpose != "Watch":
        return False
    return any(
        not status.running or 0 <= state.now - (status.started or 0) < _WATCH_AFTER_CRASH
        for pod, name, status in containers(part.pods)
        if pod.active and has_crashed(pod, name, status)
    )


def _has_watched(state: ReleaseState) -> bool:
    if not any(part.pods for part in state.parts) and not any(ports.newly_published(state)):
        return True
    is_over = state.now >= state.release.since + error_rates.WATCH_SECONDS
    return is_over and error_rates.have_been_measured(state)


def _timeout(state: ReleaseState, waiting: list[Part]) -> Failure | None:
    release = state.release
    began, limit = release.started or 0, release.spec.timeout
    if limit is None:
        began, limit = release.since, STAGE_TIMEOUT
        if waiting and not (waiting := [part for part in waiting if not part.has_own_deadline]):
            return None
    if state.now < began + limit:
        return None
    late = f"it timed out after {duration(limit)}, waiting for"
    if not waiting:
        return Failure(f"{late} its error rates to be measured")
    part = waiting[0]
    if crash := last_exit(part.target, part.pods):
        return replace(crash, message=f"{late} {part.target}, whose {crash.message}")
    return Failure(f"{late} {part.target}{why_unready(part.pods)}", part.target)


def _roll_back(state: ReleaseState, newer: Release | None) -> list[AnyEvent]:
    release = state.release
    if has_running_hook(state.world, release):
        return []
    goal = f"release {release.returns_to}" if release.returns_to else "what ran before"
    waiting = [part.target for part in state.parts if not part.ready and not part.failure]
    if not has_way_back(state.before):
        note = "there is no earlier release to go back to, so what it started is left as it is"
    elif all(part.ready for part in state.parts):
        note = f"every workload is back on {goal}"
    elif newer:
        note = f"release {newer.number} took over, on the way back to {goal}"
    elif not waiting or state.now >= release.since + STAGE_TIMEOUT:
        unready = ", ".join(str(part.target) for part in state.parts if not part.ready)
        note = f"it went back to {goal}, but that is not ready: {unready}"
    else:
        return []
    return _end(release, "Failed", note, release.because)


def _cause_of(state: ReleaseState, failure: Failure) -> Cause:
    """The event that `why` follows: the pod's crash, or the rollout's abort."""
    world, release = state.world, state.release
    if failure.pod and (pod := world.get(Pod, failure.pod.uid)):
        return pod.status.because or pod.because
    resource = world.find(Resource, release.namespace, failure.resource or Target("", ""))
    if isinstance(resource, Deployment) and resource.progress:
        return resource.progress.by
    return resource.because if resource else release.because


def _next_stage(release: Release) -> list[AnyEvent]:
    assert release.owner
    index = release.stage + 1
    words, ref = release.stage_words(index), release.ref
    return [StageStarted(index, words, stack=release.owner, resource=ref, cause=release.applied)]


def _abort(state: ReleaseState, failure: Failure, cause: Cause) -> list[AnyEvent]:
    release = state.release
    assert release.owner
    good = last_good(siblings(state.world, release))
    number = good.number if good else None
    return [ReleaseAborted(failure, number, stack=release.owner, resource=release.ref, cause=cause)]


def _superseded(release: Release, newer: Release) -> list[AnyEvent]:
    return _end(release, "Superseded", f"release {newer.number} took over", newer.applied)


def _end(
    release: Release, outcome: Literal["Succeeded", "Failed", "Superseded"], note: str, cause: Cause
) -> list[AnyEvent]:
    assert release.owner
    return [ReleaseEnded(outcome, note, stack=release.owner, resource=release.ref, cause=cause)]
