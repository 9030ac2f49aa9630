"""The control loop of Deployments and Rollouts.

Each decision takes the first rule that has anything to do. Traffic changes are committed before
size changes, and the router reads the log in order, so a version loses its traffic before its pods.
"""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from tidelog.services.rollout_controller import (
    analysis_gates,
    clock_skew,
    progress_deadline,
    revisions,
    steps,
    traffic,
    zero_replicas,
)
from tidelog.services.rollout_controller.releases import canaries
from tidelog.services.rollout_controller.restart import restart_pods
from tidelog.services.rollout_controller.strategies import next_state
from tidelog.services.rollout_controller.strategies.common import NextState
from tidelog.services.rollout_controller.workload_ref import scale_down_referenced
from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.rollouts import RoleGiven, SetScaled
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.world import World
from tidelog.shared.rules import resize
from tidelog.shared.rules.decision import Decision, earliest
from tidelog.shared.rules.rollout_state import RolloutState


def reconcile(world: World, deployment: Deployment, now: Instant) -> Decision:
    if deployment.requests:
        return resize.answer_request(deployment)
    rollout = RolloutState(world, deployment, now)
    if events := (
        revisions.adopt(rollout)
        or revisions.start(rollout)
        or canaries.skip_steps(rollout)
        or analysis_gates.abort_on_failure(rollout)
        or clock_skew.restart_timers(rollout)
        or zero_replicas.record(rollout)
    ):
        return Decision(events)
    state = zero_replicas.adjust(rollout, next_state(rollout))
    if events := (
        traffic.steer(rollout, state.steering)
        or _set_role_metadata(rollout, state)
        or _scale_replica_sets(rollout, state)
        or analysis_gates.start_and_stop_runs(rollout)
        or steps.record_pause(rollout)
        or steps.advance(rollout, reached=state.reached)
        or progress_deadline.check(rollout)
        or restart_pods(rollout)
        or scale_down_referenced(rollout)
        or revisions.record_change_cause(rollout)
        or revisions.prune(rollout)
        or analysis_gates.prune(rollout)
    ):
        return Decision(events)
    sized = all(v.group.blocked or v.active == v.size for v in rollout.versions)
    rest = resize.finish_activity(deployment, rollout.pods, now, sized=sized)
    return Decision(rest.events, earliest([rest.wake_at, *_wake_times(rollout, state)], now))


def _scale_replica_sets(rollout: RolloutState, state: NextState) -> list[AnyEvent]:
    if _waits_for_surplus(rollout, state):
        return []
    replicas, most = rollout.replicas, rollout.limits.most
    return [
        SetScaled(
            version.size,
            size,
            replace(version.revision, replicas=replicas, max_replicas=most),
            available=sum(each.available for each in rollout.versions),
            resource=version.group.ref,
            owner=rollout.deployment.ref,
            cause=rollout.cause,
        )
        for version in rollout.versions
        if (size := state.sizes.get(version, 0)) != version.size
        or (size and version.revision.replicas != replicas)
    ]


def _waits_for_surplus(rollout: RolloutState, state: NextState) -> bool:
    """Whether scaling must wait until the group manager has stopped a ReplicaSet's surplus pods.

    It may already have chosen them, and it is not known which. Until the stops are committed,
    that ReplicaSet must not grow, and no other may shrink by counting on its pods.
    """
    sizes = {v: state.sizes.get(v, 0) for v in rollout.versions if v.size or state.sizes.get(v)}
    if len(sizes) <= 1:
        return False
    with_surplus = [version for version, size in sizes.items() if size and version.has_surplus]
    shrinking = {version for version, size in sizes.items() if size < version.size}
    return any(sizes[version] > version.size or shrinking - {version} for version in with_surplus)


def _set_role_metadata(rollout: RolloutState, state: NextState) -> list[AnyEvent]:
    """Apply canaryMetadata, stableMetadata, activeMetadata and previewMetadata."""
    deployment = rollout.deployment
    return [
        RoleGiven(role, resource=version.group.ref, owner=deployment.ref, cause=deployment.because)
        for version in rollout.versions
        if (role := state.roles.get(version) or PodMetadata()) != version.group.role
    ]


def _wake_times(rollout: RolloutState, state: NextState) -> Iterator[Instant | None]:
    yield from (time for time in state.wake_at if math.isfinite(time))
    yield from (time for version in rollout.versions for time in version.available_times)
    yield from (
        steps.pause_ends(rollout),
        progress_deadline.expires_at(rollout),
        rollout.spec.restart_at,
    )
    yield analysis_gates.router_ready_at(rollout)
