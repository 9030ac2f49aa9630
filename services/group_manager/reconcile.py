"""The control loop of ReplicaSets and AutoScalingGroups.

Each decision takes the first step that has anything to do. Its commit wakes the group again,
so the next step starts from the committed state. The exception is a resize, which is committed
together with its first step, so that the new pods start sooner.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import cast

from tidelog.services.group_manager import refresh, stateful_sets
from tidelog.services.group_manager.adoption import adopt_and_release
from tidelog.services.group_manager.blocked_reasons import record_blocked_reason
from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.health_checks import replace_unhealthy, unhealthy_pods
from tidelog.services.group_manager.launching import Launcher
from tidelog.services.group_manager.pod_lifecycle import MAX_PODS_PER_COMMIT, clean_up, stop
from tidelog.services.group_manager.pod_moves import finish_moves, start_move
from tidelog.services.group_manager.recreate import waits_for_old_pods
from tidelog.services.group_manager.slow_start import confirmed_at
from tidelog.services.group_manager.termination_order import termination_order
from tidelog.shared.model.base import THIS_COMMIT, EventId, Instant, Stamp
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World
from tidelog.shared.rules import resize
from tidelog.shared.rules.decision import Decision, earliest
from tidelog.shared.rules.stateful_set_state import StatefulSetState


def reconcile(world: World, group: Group, now: Instant) -> Decision:
    if group.requests:
        return resize_and_step(world, group, resize.answer_request(group), now)
    state = GroupState(world, group, now)
    launcher = Launcher(state)
    if events := _step(state, launcher):
        return Decision(events)
    sized = state.shortfall == 0 or bool(group.blocked)
    rest = resize.finish_activity(group, state.pods, now, sized=sized)
    return Decision(rest.events, earliest([rest.wake_at, *_wake_times(state, launcher)], now))


def resize_and_step(world: World, group: Group, resizing: Decision, now: Instant) -> Decision:
    """Add to a resize the first step that the group would take at its new size."""
    for index, event in enumerate(resizing.events):
        assert isinstance(event, Scaled)
        group = cast("Group", event.change(group, Stamp(EventId(THIS_COMMIT, index), now)))
    if group.requests or not resizing.events:
        return resizing
    state = GroupState(world, group, now)
    return replace(resizing, events=[*resizing.events, *_step(state, Launcher(state))])


def _step(state: GroupState, launcher: Launcher) -> list[AnyEvent]:
    if isinstance(state.group, StatefulSet):
        return stateful_sets.step(StatefulSetState(state.world, state.group, state.now))
    if state.world.owner_is_gone(state.group):
        # It is about to be deleted too, and only its owner knew which hosts have its data.
        return clean_up(state.world, state.pods)
    return (
        clean_up(state.world, state.pods)
        or adopt_and_release(state)
        or _scale_in(state)
        or refresh.step(state, launcher)
        or replace_unhealthy(state, launcher)
        or finish_moves(state)
        or launcher.place_pending()
        or _scale_out(state, launcher)
        or start_move(state, launcher)
        or record_blocked_reason(state, launcher)
    )


def _scale_in(state: GroupState) -> list[AnyEvent]:
    if state.shortfall >= 0 or not state.allows("Terminate"):
        return []
    surplus = islice(termination_order(state), min(-state.shortfall, MAX_PODS_PER_COMMIT))
    return [stop(pod, "Surplus", state.group.last_change_cause) for pod in surplus]


def _scale_out(state: GroupState, launcher: Launcher) -> list[AnyEvent]:
    if state.shortfall <= 0 or waits_for_old_pods(state):
        return []
    created = launcher.scale_out()
    stopped: list[AnyEvent] = []
    if created and state.group.owner:
        # A Deployment may have grown this ReplicaSet because it shrank another. Stop that one's
        # surplus first, or the total could exceed maxSurge.
        for sibling in state.world.children(Group, state.group.owner.uid):
            if sibling.uid != state.group.uid:
                stopped += _scale_in(GroupState(state.world, sibling, state.now))
    return stopped + created


def _wake_times(state: GroupState, launcher: Launcher) -> Iterator[Instant | None]:
    if isinstance(state.group, StatefulSet):
        yield from StatefulSetState(state.world, state.group, state.now).available_times
    yield from refresh.wake_times(state)
    yield from (unhealthy.due for unhealthy in unhealthy_pods(state))
    for _, replacement in state.being_replaced:
        yield replacement.available_from(state.group.spec.min_ready_seconds, state.now)
    if state.shortfall > 0 or any(pod.host is None for pod in state.members):
        yield from (confirmed_at(pod, state.now) for pod in launcher.slow_start.unconfirmed)
