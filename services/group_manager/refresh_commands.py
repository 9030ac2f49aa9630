"""Commands that start an instance refresh, cancel it or roll it back."""

from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.refresh import end
from tidelog.services.group_manager.refresh_state import RefreshState
from tidelog.shared.model.base import Instant, Ref
from tidelog.shared.model.common.arns import uuid_of
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.compute.template_lookup import resolve_launch_template
from tidelog.shared.model.events.refreshes import RefreshRollbackStarted, RefreshStarted
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import CancelRefresh, StartRefresh
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.refresh import ASKED_BY_USER, RefreshPreferences
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, done, subject

_RESTART = RefreshPreferences(min_healthy_percentage=100, max_healthy_percentage=125)


def refresh_id(command: StartRefresh) -> str:
    return uuid_of(command.id)


def start(world: World, command: StartRefresh, now: Instant) -> Decision:
    group, desired = _group(world, command.resource), command.launch_template
    if group.refresh:
        raise Refused(f"{group.ref} is already being refreshed. Wait for that, or cancel it")
    preferences = command.preferences or _RESTART
    if desired:
        missing = resolve_launch_template(world, group.namespace, desired).missing
    else:
        missing = GroupState(world, group, now).missing_template
    if missing:
        raise Refused(f"{group.ref} could launch no pod: {missing}")
    if preferences.auto_rollback and (why := why_irreversible(group, desired)):
        raise Refused(f"the refresh could not be rolled back: {why}")
    for name in preferences.alarms:
        if (alarm := world.alarm(group.namespace, name)) is None:
            raise Refused(f"there is no alarm {name!r}")
        if alarm.state != "OK":
            raise Refused(f"{alarm.ref} is in {alarm.state}. It must be OK before a refresh")
    started = RefreshStarted(
        refresh_id(command), preferences, desired, resource=group.ref, cause=command.who
    )
    return done(group.ref, "restarted", [started])


def cancel(world: World, command: CancelRefresh, now: Instant) -> Decision:
    group = _group(world, command.resource)
    if (refresh := group.refresh) is None:
        advice = ". To go back, give it the earlier version, and then `rollout restart` it"
        raise Refused(
            f"{group.ref} has no refresh in progress{advice if command.roll_back else ''}"
        )
    if not command.roll_back:
        run = RefreshState(GroupState(world, group, now), refresh)
        events = end(run, "Cancelled", "the pods that it has replaced stay", command.who)
        return done(group.ref, "aborted", events)
    if refresh.rollback:
        return done(group.ref, "unchanged", [], "it is being rolled back already")
    if why := why_irreversible(group, refresh.launch_template):
        raise Refused(f"the refresh of {group.ref} cannot be rolled back: {why}")
    event = RefreshRollbackStarted(ASKED_BY_USER, resource=group.ref, cause=command.who)
    return done(group.ref, "rolled back", [event])


def why_irreversible(group: Group, desired: LaunchTemplateRef | None) -> str:
    if desired is None:
        return "it has no desired configuration, so the group has no earlier one to return to"
    if (own := group.spec.launch_template) and own.is_alias:
        return f"the group launches {own.version}, which can change. Give it a numbered version"
    return ""


def _group(world: World, ref: Ref) -> Group:
    group = subject(world, Group, ref)
    if group.kind != "AutoScalingGroup":
        raise Refused(f"{ref} is not an AutoScalingGroup")
    return group
