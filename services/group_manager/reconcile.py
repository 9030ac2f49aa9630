"""The control loop of every group, ReplicaSet and AutoScalingGroup alike.

Each decision takes the first step that has anything to do. Its commit wakes the group again,
so the next step starts from what the log says. Only a new size shares its commit with the step
that it calls for, since someone is waiting for those pods.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import cast

from tidelog.services.group_manager.group_pods import Roster
from tidelog.services.group_manager.health import diagnose, replace_unhealthy
from tidelog.services.group_manager.launching import Launcher, proven_at
from tidelog.services.group_manager.pods import BURST, stop, tend
from tidelog.services.group_manager.rebalance import finish_moves, start_move
from tidelog.services.group_manager.termination_order import victims
from tidelog.shared.model.base import THIS_COMMIT, EventId, Instant, Stamp
from tidelog.shared.model.compute.machine_image import MachineSpec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import GroupBlocked, PodAdopted, PodReleased
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.strategies import Recreate
from tidelog.shared.model.world import World
from tidelog.shared.rules import resize
from tidelog.shared.rules.decision import Decision, earliest


def reconcile(world: World, group: Group, now: Instant) -> Decision:
    if group.requests:
        return with_first_step(world, group, resize.answer_request(group), now)
    roster = Roster(world, group, now)
    launcher = Launcher(roster)
    if events := _step(roster, launcher):
        return Decision(events)
    sized = roster.shortfall == 0 or bool(group.blocked)
    rest = resize.finish_activity(group, roster.pods, now, sized=sized)
    return Decision(rest.events, earliest([rest.wake_at, *_deadlines(roster, launcher)], now))


def with_first_step(world: World, group: Group, resizing: Decision, now: Instant) -> Decision:
    for index, event in enumerate(resizing.events):
        assert isinstance(event, Scaled)
        group = cast("Group", event.change(group, Stamp(EventId(THIS_COMMIT, index), now)))
    if group.requests or not resizing.events:
        return resizing
    roster = Roster(world, group, now)
    return replace(resizing, events=[*resizing.events, *_step(roster, Launcher(roster))])


def _step(roster: Roster, launcher: Launcher) -> list[AnyEvent]:
    return (
        tend(roster.world, roster.pods)
        or _claim(roster)
        or _shrink(roster)
        or replace_unhealthy(roster, launcher)
        or finish_moves(roster)
        or launcher.place_waiting()
        or _grow(roster, launcher)
        or start_move(roster, launcher)
        or _note_obstacle(roster, launcher)
    )


def _claim(roster: Roster) -> list[AnyEvent]:
    """Release the pods that no longer match, and adopt the ownerless ones that do."""
    group, selector = roster.group, roster.group.spec.selector
    if selector is None:
        return []
    events: list[AnyEvent] = [
        PodReleased(resource=pod.ref, owner=group.ref, cause=pod.labelled_by or group.applied)
        for pod in roster.pods
        if pod.active and not selector.matches(pod.labels)
    ]
    strays = roster.world.ownerless(Pod, "Pod", group.namespace)
    for pod in sorted(strays, key=lambda pod: pod.uid):
        if pod.active and selector.matches(pod.labels):
            cause = max(group.applied, pod.because, pod.labelled_by or pod.because)
            events.append(PodAdopted(resource=pod.ref, owner=group.ref, cause=cause))
    return events[:BURST]


def _shrink(roster: Roster) -> list[AnyEvent]:
    if roster.shortfall >= 0 or not roster.allows("Terminate"):
        return []
    surplus = islice(victims(roster), min(-roster.shortfall, BURST))
    return [stop(pod, "Surplus", roster.group.upset_by) for pod in surplus]


def _grow(roster: Roster, launcher: Launcher) -> list[AnyEvent]:
    """A Deployment's other sets shrink first. This one may have been given the room that makes."""
    if roster.shortfall <= 0 or _awaits_old_pods(roster):
        return []
    created, world, owner = launcher.grow(), roster.world, roster.group.owner
    others = world.children(Group, owner.uid) if created and owner else ()
    rosters = (
        Roster(world, other, roster.now) for other in others if other.uid != roster.group.uid
    )
    return [event for other in rosters for event in _shrink(other)] + created


def recreated_with(world: World, group: Group) -> list[Group]:
    """The sets whose pods must never run beside this one's."""
    top = world.top(group)
    if not (isinstance(top, Deployment) and isinstance(top.spec.strategy, Recreate)):
        return []
    return [other for other in world.children(Group, top.uid) if other.uid != group.uid]


def _awaits_old_pods(roster: Roster) -> bool:
    """The rollout controller waits too, but cannot know of pods that were on their way."""
    world = roster.world
    emptied = (other for other in recreated_with(world, roster.group) if not other.size.desired)
    return any(not pod.finished for other in emptied for pod in world.pods_of(other))


def _note_obstacle(roster: Roster, launcher: Launcher) -> list[AnyEvent]:
    group, obstacle = roster.group, _obstacle(roster, launcher)
    if obstacle == group.blocked:
        return []
    return [GroupBlocked(obstacle, resource=group.ref, cause=group.upset_by)]


def _obstacle(roster: Roster, launcher: Launcher) -> str:
    """Why the group is not at its size, when no step could do anything about it."""
    if roster.shortfall < 0:
        if not roster.allows("Terminate"):
            return "its Terminate process is suspended"
        return "its remaining pods are protected from scale-in"
    if roster.shortfall > 0 and _awaits_old_pods(roster):
        return "pods of another version have yet to stop"
    return _why_none_is_launched(roster, launcher) if roster.shortfall > 0 else ""


def _why_none_is_launched(roster: Roster, launcher: Launcher) -> str:
    spec = roster.group.spec
    if not roster.allows("Launch"):
        return "its Launch process is suspended"
    if roster.source is None:
        return f"there is no LaunchConfiguration/{spec.launch_configuration}"
    if isinstance(roster.source.spec, MachineSpec) and roster.image is None:
        return roster.source.spec.lack
    if roster.template is None:
        return f"its selector, {spec.selector}, does not match the labels that its pods would have"
    if all(pod.failing or pod.failures for pod in launcher.unproven):
        return "its newest pods are failing, so no more are launched until they run"
    return ""


def _deadlines(roster: Roster, launcher: Launcher) -> Iterator[Instant | None]:
    yield from (diagnosis.due for diagnosis in diagnose(roster))
    for _, successor in roster.leaving:
        yield successor.available_from(roster.group.spec.min_ready_seconds, roster.now)
    if roster.shortfall > 0 or any(pod.host is None for pod in roster.members):
        yield from (proven_at(pod, roster.now) for pod in launcher.unproven)
