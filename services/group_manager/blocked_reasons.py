"""Why a group cannot reach its desired size. Users see this in its status and its events."""

from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.launching import Launcher
from tidelog.services.group_manager.recreate import waits_for_old_pods
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import GroupBlocked


def record_blocked_reason(state: GroupState, launcher: Launcher) -> list[AnyEvent]:
    group, reason = state.group, _blocked_reason(state, launcher)
    if reason == group.blocked:
        return []
    return [GroupBlocked(reason, resource=group.ref, cause=group.last_change_cause)]


def _blocked_reason(state: GroupState, launcher: Launcher) -> str:
    """Called when no step had anything to do. It is "" if the group is not blocked."""
    if state.shortfall < 0:
        if not state.allows("Terminate"):
            return "its Terminate process is suspended"
        return "its remaining pods are protected from scale-in"
    if state.shortfall == 0:
        return ""
    if waits_for_old_pods(state):
        return "pods of another version have yet to stop"
    return _why_none_is_launched(state, launcher)


def _why_none_is_launched(state: GroupState, launcher: Launcher) -> str:
    spec = state.group.spec
    if not state.allows("Launch"):
        return "its Launch process is suspended"
    if state.missing_template:
        return state.missing_template
    if state.template is None:
        return f"its selector, {spec.selector}, does not match the labels that its pods would have"
    if all(pod.failing or pod.failures for pod in launcher.slow_start.unconfirmed):
        return "its newest pods are failing, so no more are launched until they run"
    return ""
