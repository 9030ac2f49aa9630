"""Why things are not happening. The log has few events for that, so it is read off the world."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tidelog.services.gateway.views.kinds import rollout
from tidelog.services.gateway.views.kinds.autoscaler import conditions, no_reading
from tidelog.services.gateway.views.kinds.pod import Json, is_ready, pod_status
from tidelog.services.replay.past import Moment
from tidelog.shared.model.alarms.alarm import BaseAlarm
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.formatting import count, timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.sizes import Held, WouldScale
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import Family
from tidelog.shared.rules.scale_to_zero import bounds_of

_TROUBLES_SHOWN = 5
_SUSPENDED = {
    "Launch": "no pod is launched",
    "Terminate": "no pod is stopped",
    "AlarmNotification": "its policies do not act",
    "ScheduledActions": "its schedules do not run",
}


class Finding(NamedTuple):
    about: Resource
    reason: str
    """One word, for scripts."""
    message: str
    obstacle: bool = True
    """Whether it stands in the way of something."""

    def as_json(self) -> Json:
        said = {"reason": self.reason, "message": self.message, "obstacle": self.obstacle}
        return {"resource": str(self.about.ref), **said}


def scalers_of(world: World, resource: Resource) -> list[Resource]:
    """Those that its findings tell of."""
    if isinstance(resource, Workload):
        return [*world.users(Scaler, resource)]
    return [resource] if isinstance(resource, Scaler) else []


def findings(moment: Moment, resource: Resource, scalers: Sequence[Resource]) -> Iterator[Finding]:
    """`scalers` are its `scalers_of`, with their live figures if the moment is now."""
    world = moment.world
    for each in (resource, *world.children(Group, resource.uid), *scalers):
        for fault in each.faults:
            yield Finding(each, "RuleFails", f"Is marked, as {fault}. That is a bug in Tidelog.")
    if isinstance(resource, Pod):
        yield from _pods(world, resource, [resource])
    if isinstance(resource, Deployment):
        phase, message = rollout.standing(Family(world, resource, moment.now))
        if phase != "Healthy":
            yield Finding(resource, phase, f"Is {phase}: {message}.", phase != "Progressing")
    if isinstance(resource, Workload):
        yield from _size(moment, resource)
        yield from _pods(world, resource, world.pods_of(resource))
        yield from _schedules(moment, resource, scalers)
    for scaler in scalers:
        assert isinstance(scaler, Scaler)
        yield from _scaler(moment, scaler)


def _size(moment: Moment, workload: Workload) -> Iterator[Finding]:
    world, size = moment.world, workload.size
    pods = [pod for pod in world.pods_of(workload) if pod.active]
    ready = sum(is_ready(world, pod) for pod in pods)
    words = f"Wants {count(size.desired, 'pod')}, and has {len(pods)}, with {ready} ready."
    yield Finding(workload, "Size", words, obstacle=False)
    if workload.owner:
        yield Finding(workload, "Managed", f"{workload.owner} sets its size.", obstacle=False)
    if size.desired == size.maximum:
        yield Finding(workload, "AtMaximum", f"Is at its maximum of {size.maximum}.")
    if size.desired == size.minimum > 0:
        words = f"Is at its minimum of {size.minimum}."
        yield Finding(workload, "AtMinimum", words, obstacle=False)
    if workload.requests:
        words = f"A request for {workload.requested_size.desired} is not answered yet. "
        yield Finding(workload, "Unanswered", f"{words}If that lasts, see `tidelog status`.")
    groups = [workload] if isinstance(workload, Group) else world.children(Group, workload.uid)
    for group in groups:
        if group.blocked:
            yield Finding(group, "Blocked", f"Cannot reach its size: {group.blocked}.")
        for process in filter(_SUSPENDED.__contains__, group.spec.suspended):
            yield Finding(group, "Suspended", f"{process} is suspended, so {_SUSPENDED[process]}.")
    policies = world.users(Policy, workload)
    if any(policy.spec.policy_type == "SimpleScaling" for policy in policies):
        if workload.cools_until(moment.now):
            words = f"Simple policies are cooling down until {timestamp(workload.cooldown_ends)}."
            yield Finding(workload, "CoolingDown", words)
        elif workload.activity:
            words = f"the change of {timestamp(workload.activity.started)}"
            yield Finding(workload, "StillScaling", f"Simple policies wait for {words} to finish.")


def _pods(world: World, owner: Resource, pods: Sequence[Pod]) -> Iterator[Finding]:
    """Those that are not ready, together where they have the same trouble."""
    troubles = defaultdict(list)
    for pod in pods:
        if pod.active and not is_ready(world, pod):
            status = pod_status(world, pod)
            waits = (each.waiting for each in pod.status.containers.values() if each.waiting)
            detail = next((wait.message for wait in waits), "") or status.get("message", "")
            state = "NotReady" if status["reason"] == "Running" else status["reason"]
            troubles[state, detail.removesuffix(".")].append(pod)
    commonest = sorted(troubles.items(), key=lambda item: -len(item[1]))
    for (state, detail), (first, *others) in commonest[:_TROUBLES_SHOWN]:
        who = f"{first.ref} and {len(others)} more are" if others else f"{first.ref} is"
        words = f"{'Is' if first is owner else who} {state}{f': {detail}' if detail else ''}."
        yield Finding(owner, "PodsNotReady" if first.host else "PodsPending", words)


def _schedules(
    moment: Moment, workload: Workload, scalers: Sequence[Resource]
) -> Iterator[Finding]:
    world = moment.world
    schedules = [each for target in (workload, *scalers) for each in world.users(Schedule, target)]
    if not schedules and not scalers and not workload.owner:
        words = (
            "No policy, autoscaler or schedule targets it, so only `scale` and `apply` resize it."
        )
        yield Finding(workload, "NoPolicy", words, obstacle=False)
    for schedule in schedules:
        run = next(schedule.next_runs(moment.now), None)
        words = f"Next sets {schedule.spec.resize} at {timestamp(run)}." if run else "Is finished."
        yield Finding(schedule, "Scheduled", words, obstacle=False)


def _scaler(moment: Moment, scaler: Scaler) -> Iterator[Finding]:
    world = moment.world
    target = world.find(Workload, scaler.namespace, scaler.spec.target)
    if target is None:
        yield Finding(scaler, "NoTarget", f"There is no {scaler.spec.target}.")
        return
    if isinstance(scaler, Policy) and not scaler.spec.enabled:
        yield Finding(scaler, "Disabled", "Is disabled.")
        return
    if scaler.is_shadow:
        yield Finding(scaler, "DryRun", "Is in a dry run: it only records what it would do.")
    if target.size.desired == bounds_of(scaler, target)[1] != target.size.maximum:
        yield Finding(scaler, "AtMaximum", f"Allows no more than {target.size.desired}.")
    if isinstance(scaler, Policy) and not scaler.spec.aims:
        yield from _alarms(world, scaler)
    elif scaler.live:
        for kind, holds, reason, message in conditions(world, scaler, moment.now):
            obstacle = holds == (kind == "ScalingLimited") or reason.endswith("Stabilized")
            if obstacle or kind == "ScalingActive":
                yield Finding(scaler, reason, f"{kind} is {holds}: {message}.", obstacle)
        return
    else:
        words = f"Its working is not shown: {no_reading(scaler)}."
        yield Finding(scaler, "NoReading", words, obstacle=False)
    for note in moment.history.events(scaler.uid):
        if note.id == scaler.because and note.type in {Held.__name__, WouldScale.__name__}:
            words = f"Its last word, at {timestamp(note.time)}: {note.message}"
            yield Finding(scaler, note.type, words, obstacle=False)


def _alarms(world: World, policy: Policy) -> Iterator[Finding]:
    called = False
    for alarm in world.users(BaseAlarm, policy):
        spec = alarm.spec
        by_state = {
            "ALARM": spec.alarm_actions,
            "OK": spec.ok_actions,
            "INSUFFICIENT_DATA": spec.insufficient_data_actions,
        }
        states = [
            state
            for state, actions in by_state.items()
            if any(action.means(policy.name, policy.spec.target) for action in actions)
        ]
        if not states:
            continue
        called, since = True, timestamp(alarm.changed_at or alarm.created)
        words = f"In {alarm.state} since {since} ({alarm.reason})"
        if not spec.actions_enabled:
            yield Finding(alarm, "ActionsDisabled", f"{words}, and its actions are disabled.")
        elif alarm.state in states:
            words += f", so it calls on {policy.ref}."
            yield Finding(alarm, "Firing", words, obstacle=False)
        else:
            words += f". It calls on {policy.ref} only in {' or '.join(states)}."
            blind = alarm.state == "INSUFFICIENT_DATA"
            yield Finding(alarm, "NoData" if blind else "NotFiring", words, obstacle=blind)
    if not called:
        yield Finding(policy, "NoAlarm", "No alarm calls on it, so only `execute` runs it.")
