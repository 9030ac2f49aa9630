"""The overview page: its problems, and a row for each workload, alarm, rollout and host."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from tidelog.services.gateway.views import rollout_progress
from tidelog.services.gateway.views.dashboard.claims import ClaimRow, claim_rows
from tidelog.services.gateway.views.dashboard.decisions import Told
from tidelog.services.gateway.views.dashboard.jobs import JobRow, job_rows
from tidelog.services.gateway.views.dashboard.network import NetworkRow, network_rows
from tidelog.services.gateway.views.dashboard.problems import ProblemRow
from tidelog.services.gateway.views.dashboard.releases import ReleaseRow, release_rows
from tidelog.services.gateway.views.kinds.pod import explanation, is_lost
from tidelog.services.gateway.views.kinds.stateful_set import StatefulSetView
from tidelog.services.gateway.views.kinds.workload import Counts, counts, held_back
from tidelog.services.replay.past import Moment
from tidelog.shared.model.alarms.alarm import SIGNS, Alarm, AlarmState, BaseAlarm
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.base import EventId, Ref
from tidelog.shared.model.common.formatting import in_full, timestamp
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World
from tidelog.shared.rules.problems.alarms import of_alarm
from tidelog.shared.rules.rollout_state import RolloutState
from tidelog.shared.rules.scale_to_zero import bounds_of, can_wake

Health = Literal["Healthy", "Progressing", "Paused", "Degraded", "Asleep", "Stopped"]
HostState = Literal["Ready", "Cordoned", "Draining", "Lost"]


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
    only_scales: bool
    """Whether it is in ALARM just to run policies or to feed another, which is no problem."""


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
    abort_reason: str
    aborted_by: EventId | None


class HostRow(Struct, rename="camel"):
    ref: Ref
    state: HostState
    address: str
    zone: str | None
    cpus: float
    memory_bytes: int
    pods: int


class Overview(Struct, rename="camel"):
    position: int
    time: str
    problems: Sequence[ProblemRow]
    """Worst first."""
    workloads: list[WorkloadRow]
    network: list[NetworkRow]
    releases: list[ReleaseRow]
    alarms: list[AlarmRow]
    rollouts: list[RolloutRow]
    """Rollouts that are in progress or aborted."""
    jobs: list[JobRow]
    claims: list[ClaimRow]
    hosts: list[HostRow]
    decisions: list[Told]


def overview(
    moment: Moment, decisions: list[Told], problems: Sequence[ProblemRow] = ()
) -> Overview:
    world, now = moment.world, moment.now
    top_level = [workload for workload in world.all(Workload) if not workload.owner]
    rollouts = {w.uid: RolloutState(world, w, now) for w in top_level if isinstance(w, Deployment)}
    changing = (
        r for r in rollouts.values() if r.deployment.rolled_out not in {0, r.deployment.revision}
    )
    worst = {ref: each for each in reversed(problems) for ref in each.workloads}
    return Overview(
        position=world.position,
        time=timestamp(now, "milliseconds"),
        problems=problems,
        workloads=[
            workload_row(world, each, now, rollouts.get(each.uid), worst.get(each.ref))
            for each in top_level
        ],
        network=network_rows(world, now),
        releases=release_rows(world),
        alarms=[alarm_row(world, alarm) for alarm in world.all(BaseAlarm)],
        rollouts=[rollout_row(rollout_state) for rollout_state in changing],
        jobs=job_rows(world, now),
        claims=claim_rows(world, now),
        hosts=[_host_row(world, host) for host in world.all(Host)],
        decisions=decisions,
    )


def workload_row(
    world: World,
    workload: Workload,
    now: float,
    rollout_state: RolloutState | None,
    problem: ProblemRow | None,
) -> WorkloadRow:
    pods, scalers = counts(world, workload, now), world.referrers(Scaler, workload)
    bounds = [(workload.size.minimum, workload.size.maximum)]
    # Only the bounds of HPAs and target tracking policies are shown, and not in a dry run.
    bounds += (
        bounds_of(s, workload) for s in scalers if s.spec.metric_targets and not s.is_dry_run
    )
    unhealthy = _failure_or_rollout(world, workload, pods, rollout_state, now)
    health, message = unhealthy or _health_by_size(workload, scalers, pods.ready)
    if problem and health != "Degraded":
        where = "" if problem.ref == workload.ref else f"{problem.ref}: "
        health, message = "Degraded", where + problem.message
    return WorkloadRow(
        ref=workload.ref,
        health=health,
        message=message,
        desired=pods.desired,
        ready=pods.ready,
        minimum=max(minimum for minimum, _ in bounds),
        maximum=min((maximum for _, maximum in bounds if maximum is not None), default=None),
        scalers=[scaler.ref for scaler in scalers],
    )


def _failure_or_rollout(
    world: World, workload: Workload, pods: Counts, rollout_state: RolloutState | None, now: float
) -> tuple[Health, str] | None:
    rollout = None
    if rollout_state:
        rollout = rollout_progress.rollout_phase(rollout_state)
        if rollout.phase == "Degraded":
            return rollout
    elif isinstance(workload, StatefulSet):
        view = StatefulSetView(world, workload, now)
        rollout = view.phase() if view.state.outdated else None
    if blocked := held_back(world, workload):
        return "Degraded", blocked
    if pods.ready < pods.current:
        for pod in world.pods_of(workload):
            if pod.active and (is_lost(world, pod) or not (pod.ready or _starting(pod))):
                return "Degraded", f"{pod.ref}: {explanation(world, pod) or 'it is not ready'}"
    if rollout_state and rollout_state.idle == "Stopped":
        return None
    return rollout if rollout and rollout.phase != "Healthy" else None


def _starting(pod: Pod) -> bool:
    """A pod that has never been ready is still starting, unless it is failing or unschedulable."""
    return not (pod.status.was_ready or pod.failing or pod.unplaced)


def _health_by_size(workload: Workload, scalers: list[Scaler], ready: int) -> tuple[Health, str]:
    desired = workload.requested_size.desired
    if ready != desired:
        return "Progressing", f"going from {ready} ready to {desired}"
    if desired:
        return "Healthy", ""
    if any(can_wake(scaler, workload) for scaler in scalers):
        return "Asleep", "it wakes when there is load"
    return "Stopped", "it is scaled to zero"


def alarm_row(world: World, alarm: BaseAlarm) -> AlarmRow:
    if isinstance(alarm, Alarm):
        spec = alarm.spec
        rule = f"{spec.metric_name} {SIGNS[spec.comparison_operator]} {in_full(spec.threshold)}"
    else:
        assert isinstance(alarm, Composite)
        rule = alarm.spec.alarm_rule
    since = timestamp(alarm.changed_at or alarm.created)
    is_problem = any(each.reason == "AlarmFiring" for each in of_alarm(world, alarm))
    only_scales = alarm.state == "ALARM" and not is_problem
    return AlarmRow(alarm.ref, alarm.state, rule, alarm.reason, since, alarm.because, only_scales)


def rollout_row(rollout_state: RolloutState) -> RolloutRow:
    phase, message = rollout_progress.rollout_phase(rollout_state)
    return RolloutRow(
        ref=rollout_state.deployment.ref,
        phase=phase,
        message=message,
        revision=rollout_state.deployment.revision,
        strategy=rollout_progress.strategy_name(rollout_state),
        steps=[RolloutStep(*row[1:]) for row in rollout_progress.step_rows(rollout_state)],
        weight=100 * rollout_progress.actual_weight(rollout_state) / rollout_state.strategy.out_of,
        under_way=rollout_state.under_way and rollout_state.candidate is not None,
        aborted=rollout_state.stays_aborted,
        abort_reason=rollout_state.progress.aborted if rollout_state.stays_aborted else "",
        aborted_by=rollout_state.progress.by if rollout_state.stays_aborted else None,
    )


def _host_state(host: Host) -> HostState:
    if host.lost:
        return "Lost"
    if host.draining:
        return "Draining"
    return "Cordoned" if host.cordoned else "Ready"


def _host_row(world: World, host: Host) -> HostRow:
    spec = host.spec
    return HostRow(
        ref=host.ref,
        state=_host_state(host),
        address=spec.address,
        zone=spec.zone,
        cpus=spec.cpus,
        memory_bytes=spec.memory_bytes,
        pods=world.count_pods_on(host.name),
    )
