"""Everything at a glance: a row for each workload, alarm, rollout and host."""

from typing import Literal

from msgspec import Struct

from tidelog.services.gateway.views.dashboard.decisions import Told
from tidelog.services.gateway.views.kinds import rollout as rollouts
from tidelog.services.gateway.views.kinds.pod import explanation, is_lost
from tidelog.services.gateway.views.kinds.workload import Counts, counts, held_back
from tidelog.services.replay.past import Moment
from tidelog.shared.model.alarms.alarm import SIGNS, Alarm, AlarmState, BaseAlarm
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.base import EventId, Ref
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import Family
from tidelog.shared.rules.scale_to_zero import bounds_of, can_wake

Health = Literal["Healthy", "Progressing", "Paused", "Degraded", "Asleep", "Stopped"]


class WorkloadRow(Struct, rename="camel"):
    ref: Ref
    health: Health
    message: str
    desired: int
    ready: int
    minimum: int
    maximum: int | None
    scalers: list[Ref]


class AlarmRow(Struct, rename="camel"):
    ref: Ref
    state: AlarmState
    rule: str
    reason: str
    since: str
    because: EventId


class RolloutStep(Struct):
    state: str
    action: str


class RolloutRow(Struct, rename="camel"):
    ref: Ref
    phase: str
    message: str
    revision: int
    strategy: str
    steps: list[RolloutStep]
    weight: float
    """The latest version's percentage of the traffic."""
    under_way: bool
    aborted: bool


class HostRow(Struct, rename="camel"):
    ref: Ref
    state: Literal["Ready", "Cordoned", "Draining", "Lost"]
    address: str
    zone: str | None
    cpus: float
    memory_bytes: int
    pods: int


class Overview(Struct, rename="camel"):
    position: int
    time: str
    workloads: list[WorkloadRow]
    alarms: list[AlarmRow]
    rollouts: list[RolloutRow]
    """Those under way, or aborted."""
    hosts: list[HostRow]
    decisions: list[Told]


def overview(moment: Moment, decisions: list[Told]) -> Overview:
    world, now = moment.world, moment.now
    tops = [workload for workload in world.all(Workload) if not workload.owner]
    families = {w.uid: Family(world, w, now) for w in tops if isinstance(w, Deployment)}
    changing = (
        f for f in families.values() if f.deployment.revision != f.deployment.rolled_out > 0
    )
    return Overview(
        position=world.position,
        time=timestamp(now, "milliseconds"),
        workloads=[workload_row(world, each, now, families.get(each.uid)) for each in tops],
        alarms=[alarm_row(alarm) for alarm in world.all(BaseAlarm)],
        rollouts=[rollout_row(family) for family in changing],
        hosts=[_host_row(world, host) for host in world.all(Host)],
        decisions=decisions,
    )


def workload_row(
    world: World, workload: Workload, now: float, family: Family | None
) -> WorkloadRow:
    have, scalers = counts(world, workload, now), world.users(Scaler, workload)
    bounds = [(workload.size.minimum, workload.size.maximum)]
    # A policy that alarms call on has no least size of its own, unless it says so.
    bounds += (bounds_of(s, workload) for s in scalers if s.spec.aims and not s.is_shadow)
    health, message = _trouble(world, workload, have, family) or _size(
        workload, scalers, have.ready
    )
    return WorkloadRow(
        ref=workload.ref,
        health=health,
        message=message,
        desired=have.desired,
        ready=have.ready,
        minimum=max(least for least, _ in bounds),
        maximum=min((most for _, most in bounds if most is not None), default=None),
        scalers=[scaler.ref for scaler in scalers],
    )


def _trouble(
    world: World, workload: Workload, have: Counts, family: Family | None
) -> tuple[Health, str] | None:
    standing = None
    if family:
        standing = rollouts.standing(family)
        if standing.phase == "Degraded":
            return standing
    if blocked := held_back(world, workload):
        return "Degraded", blocked
    for pod in world.pods_of(workload) if have.ready < have.current else ():
        if pod.active and (is_lost(world, pod) or not (pod.ready or _starting(pod))):
            return "Degraded", f"{pod.ref}: {explanation(world, pod) or 'it is not ready'}"
    return standing if standing and standing.phase != "Healthy" else None


def _starting(pod: Pod) -> bool:
    """A probe may fail for a while before it first passes, and nothing is wrong."""
    return not (pod.status.was_ready or pod.failing or pod.unplaced)


def _size(workload: Workload, scalers: list[Scaler], ready: int) -> tuple[Health, str]:
    desired = workload.requested_size.desired
    if ready != desired:
        return "Progressing", f"going from {ready} ready to {desired}"
    if desired:
        return "Healthy", ""
    if any(can_wake(scaler, workload) for scaler in scalers):
        return "Asleep", "it wakes when there is load"
    return "Stopped", "it is scaled to zero"


def alarm_row(alarm: BaseAlarm) -> AlarmRow:
    if isinstance(alarm, Alarm):
        spec = alarm.spec
        rule = f"{spec.metric_name} {SIGNS[spec.comparison_operator]} {spec.threshold:g}"
    else:
        assert isinstance(alarm, Composite)
        rule = alarm.spec.alarm_rule
    since = timestamp(alarm.changed_at or alarm.created)
    return AlarmRow(alarm.ref, alarm.state, rule, alarm.reason, since, alarm.because)


def rollout_row(family: Family) -> RolloutRow:
    phase, message = rollouts.standing(family)
    return RolloutRow(
        ref=family.deployment.ref,
        phase=phase,
        message=message,
        revision=family.deployment.revision,
        strategy=rollouts.strategy_name(family),
        steps=[RolloutStep(state, words) for _, state, words in rollouts.step_rows(family)],
        weight=100 * rollouts.actual_weight(family) / family.strategy.out_of,
        under_way=family.under_way and family.candidate is not None,
        aborted=family.stays_aborted,
    )


def _host_row(world: World, host: Host) -> HostRow:
    spec = host.spec
    taking: Literal["Ready", "Cordoned"] = "Cordoned" if host.cordoned else "Ready"
    return HostRow(
        ref=host.ref,
        state="Lost" if host.lost else "Draining" if host.draining else taking,
        address=spec.address,
        zone=spec.zone,
        cpus=spec.cpus,
        memory_bytes=spec.memory_bytes,
        pods=world.count_pods_on(host.name),
    )
