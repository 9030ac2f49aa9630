"""The control loop of Deployments and Rollouts alike.

Each decision takes the first rule that has anything to do. Traffic moves before sizes do, and the
router reads the log in order, so a version has lost its requests by the time that it loses pods.
"""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from tidelog.services.rollout_controller import analysis_gates, deadline, revisions, steps, traffic
from tidelog.services.rollout_controller.strategies import next_move
from tidelog.services.rollout_controller.strategies.move import Move
from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import PodStopRequested
from tidelog.shared.model.events.rollouts import RoleGiven, SetScaled
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Size
from tidelog.shared.model.world import World
from tidelog.shared.rules import resize
from tidelog.shared.rules.decision import Decision, earliest
from tidelog.shared.rules.rollout_state import Family

_MOST_RESTARTED_AT_ONCE = 500


def reconcile(world: World, deployment: Deployment, now: Instant) -> Decision:
    if deployment.requests:
        return resize.answer_request(deployment)
    family = Family(world, deployment, now)
    if events := (
        revisions.adopt(family)
        or revisions.start(family)
        or analysis_gates.judge(family)
        or deadline.rewind(family)
    ):
        return Decision(events)
    move = next_move(family)
    if events := (
        traffic.steer(family, move.steering)
        or _give_roles(family, move)
        or _resize(family, move)
        or analysis_gates.run(family)
        or steps.note_pause(family)
        or steps.advance(family, arrived=move.arrived)
        or deadline.watch(family)
        or _restart_pods(family)
        or _wind_down_reference(family)
        or revisions.note_change_cause(family)
        or revisions.prune(family)
        or analysis_gates.prune(family)
    ):
        return Decision(events)
    sized = all(v.group.blocked or v.active == v.size for v in family.versions)
    rest = resize.finish_activity(deployment, family.pods, now, sized=sized)
    return Decision(rest.events, earliest([rest.wake_at, *_timers(family, move)], now))


def _resize(family: Family, move: Move) -> list[AnyEvent]:
    if _comes_too_soon(family, move):
        return []
    replicas, most = family.replicas, family.limits.most
    return [
        SetScaled(
            version.size,
            size,
            replace(version.revision, replicas=replicas, max_replicas=most),
            available=sum(each.available for each in family.versions),
            resource=version.group.ref,
            owner=family.deployment.ref,
            cause=family.cause,
        )
        for version in family.versions
        if (size := move.sizes.get(version, 0)) != version.size
        or (size and version.revision.replicas != replicas)
    ]


def _comes_too_soon(family: Family, move: Move) -> bool:
    """Stops for a set's surplus may be on their way to the log, and nobody knows for which pods.

    Until they land, that set does not grow, and none shrinks on the strength of its pods.
    """
    sizes = {v: move.sizes.get(v, 0) for v in family.versions if v.size or move.sizes.get(v)}
    unsure = [version for version, size in sizes.items() if size and version.has_surplus]
    return len(sizes) > 1 and any(
        size > version.size if version is doubted else size < version.size
        for doubted in unsure
        for version, size in sizes.items()
    )


def _give_roles(family: Family, move: Move) -> list[AnyEvent]:
    deployment = family.deployment
    return [
        RoleGiven(role, resource=version.group.ref, owner=deployment.ref, cause=deployment.because)
        for version in family.versions
        if (role := move.roles.get(version) or PodMetadata()) != version.group.role
    ]


def _restart_pods(family: Family) -> list[AnyEvent]:
    """Replace old pods in place, as few at a time as maxUnavailable says, but at least one."""
    due = family.due_for_restart
    away = sum(version.size - version.available for version in family.versions)
    budget = max(0, max(family.limits.unavailable, 1) - away)
    chosen = [pod for pod in due if not pod.ready] or due[:budget]
    return [
        PodStopRequested(
            "Restarted",
            pod.template.spec.termination_grace_period_seconds,
            resource=pod.ref,
            owner=pod.owner,
            cause=family.deployment.applied,
        )
        for pod in chosen[:_MOST_RESTARTED_AT_ONCE]
    ]


def _wind_down_reference(family: Family) -> list[AnyEvent]:
    """Take pods from the Deployment that a workloadRef names, as the Rollout's own take over."""
    rollout, reference = family.deployment, family.spec.workload_ref
    if reference is None or reference.scale_down == "never":
        return []
    source = family.world.find(Deployment, rollout.namespace, reference.target)
    available = sum(version.available for version in family.versions)
    left = max(0, family.replicas - available)
    # A Rollout of no pods is rolled out at once, and has taken over nothing.
    due = available and (reference.scale_down == "progressively" or (family.stable and not left))
    if not due or source is None or source.size.desired <= left:
        return []
    return [Scaled(source.size, Size(left), resource=source.ref, cause=rollout.because)]


def _timers(family: Family, move: Move) -> Iterator[Instant | None]:
    yield from (time for time in move.wake_at if math.isfinite(time))
    yield from (time for version in family.versions for time in version.available_times)
    yield from (steps.pause_ends(family), deadline.due(family), family.spec.restart_at)
    yield analysis_gates.settled_at(family)
