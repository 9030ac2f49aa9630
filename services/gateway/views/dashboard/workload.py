"""The page of one workload: its status, what scales it, and its pods by version."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from tidelog.services.gateway.views.dashboard.forecasts import ForecastChart, forecast_charts
from tidelog.services.gateway.views.dashboard.gauges import Gauge, alarms_of
from tidelog.services.gateway.views.dashboard.overview import (
    AlarmRow,
    RolloutRow,
    WorkloadRow,
    alarm_row,
    rollout_row,
    workload_row,
)
from tidelog.services.gateway.views.dashboard.problems import ProblemRow
from tidelog.services.gateway.views.kinds.pod import explanation, is_ready, summary
from tidelog.services.gateway.views.pod_template import images_or_commands
from tidelog.services.gateway.views.rollout_progress import current_runs
from tidelog.services.gateway.views.why_not import findings
from tidelog.services.replay.past import Moment
from tidelog.shared.messages.samples import with_namespace
from tidelog.shared.model.base import EventId, Labels, Ref, Resource
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.stateful_set import StatefulSet, revision_hash
from tidelog.shared.model.world import World
from tidelog.shared.rules.releases.history import releases_with
from tidelog.shared.rules.rollout_state import RolloutState
from tidelog.shared.rules.service_selection import services_of

_MAX_PODS = 200
"""The most pods listed for one version. Those that are not ready come first."""

Role = Literal["stable", "new", "aborted", "current", "old"]


class PodRow(Struct, rename="camel"):
    name: str
    uid: str
    status: str
    message: str
    ready: bool
    restarts: int
    host: str | None
    created: str
    containers: list[str]
    because: EventId


class VersionRow(Struct, rename="camel"):
    revision: int | None
    role: Role
    runs: list[str]
    """Each container's image, or its command."""
    change_cause: str
    total: int
    ready: int
    pods: list[PodRow]
    traffic: Labels | None = None
    """The dimensions of the router's series for this version."""


class Remark(Struct):
    resource: str
    message: str
    obstacle: bool


class AnalysisRow(Struct):
    name: str
    phase: str
    summary: str


class WorkloadPage(Struct, rename="camel"):
    position: int
    time: str
    workload: WorkloadRow
    problems: list[ProblemRow]
    stack: Ref | None
    """The stack whose releases it is part of."""
    labels: Labels
    gauges: list[Gauge]
    forecasts: list[ForecastChart]
    alarms: list[AlarmRow]
    remarks: list[Remark]
    """What `why` says about its current state."""
    versions: list[VersionRow]
    rollout: RolloutRow | None
    analyses: list[AnalysisRow]


def workload_page(
    moment: Moment,
    workload: Group | Deployment,
    scalers: list[Resource],
    gauges: list[Gauge],
    problems: Sequence[ProblemRow] = (),
) -> WorkloadPage:
    world, now = moment.world, moment.now
    state = RolloutState(world, workload, now) if isinstance(workload, Deployment) else None
    own = [each for each in problems if workload.ref in each.workloads]
    return WorkloadPage(
        position=world.position,
        time=timestamp(now, "milliseconds"),
        workload=workload_row(world, workload, now, state, own[0] if own else None),
        problems=own,
        stack=next((each.owner for each in releases_with(world, workload)), None),
        labels=workload.labels,
        gauges=gauges,
        forecasts=forecast_charts(world.referrers(Scaler, workload)),
        alarms=[
            alarm_row(world, each) for each in alarms_of(world, world.referrers(Scaler, workload))
        ],
        remarks=[
            Remark(str(found.about.ref), found.message, found.obstacle)
            for found in findings(moment, workload, scalers)
        ],
        versions=_revisions(state) if state else _templates(world, workload),
        rollout=rollout_row(state) if state else None,
        analyses=[
            AnalysisRow(run.name, run.phase, run.summary)
            for run in (current_runs(state) if state else ())
        ],
    )


def _revisions(state: RolloutState) -> list[VersionRow]:
    world, deployment, rows = state.world, state.deployment, []
    services = [*state.strategy.services.values()]
    services += (service.name for service in services_of(world, deployment))
    for version in sorted(state.versions, key=lambda version: -version.revision.number):
        role: Role = "stable" if version is state.stable else "old"
        if version is state.latest and role == "old":
            role = "aborted" if state.aborted else "new"
        row = _version(world, version.group.spec.template, role, version.pods)
        row.revision, row.change_cause = version.revision.number, version.revision.change_cause
        if services:
            dimensions = {"service": services[0], "version": version.hash}
            row.traffic = with_namespace(dimensions, deployment.namespace)
        rows.append(row)
    return rows


def _templates(world: World, group: Group | Deployment) -> list[VersionRow]:
    """A group has no revisions, so its pods are grouped by the template that they run."""
    if isinstance(group, StatefulSet):
        return _stateful_revisions(world, group)
    current, pods = template_of(world, group), world.pods_of(group)
    rows = [_version(world, current, "current", [p for p in pods if p.template == current])]
    while pods := [pod for pod in pods if pod.template != current]:
        current = pods[-1].template
        rows.append(_version(world, current, "old", [p for p in pods if p.template == current]))
    return rows


def _stateful_revisions(world: World, stateful_set: StatefulSet) -> list[VersionRow]:
    rows, pods = [], world.pods_of(stateful_set)
    for revision in reversed(stateful_set.revisions):
        own = [pod for pod in pods if revision_hash(pod) == revision.hash]
        row = _version(world, revision.template, stateful_set.role_of(revision), own)
        row.revision, row.change_cause = revision.number, stateful_set.change_cause_of(revision)
        rows.append(row)
    # It may have adopted pods, or dropped their revision from its history.
    if rest := [pod for pod in pods if not stateful_set.revision_with(revision_hash(pod))]:
        rows.append(_version(world, rest[0].template, "old", rest))
    return rows


def _version(world: World, template: PodTemplate | None, role: Role, pods: list[Pod]) -> VersionRow:
    shown = sorted(pods, key=lambda pod: (is_ready(world, pod), -pod.created, pod.name))
    return VersionRow(
        revision=None,
        role=role,
        runs=images_or_commands(template),
        change_cause="",
        total=len(pods),
        ready=sum(pod.active and is_ready(world, pod) for pod in pods),
        pods=[_pod(world, pod) for pod in shown[:_MAX_PODS]],
    )


def _pod(world: World, pod: Pod) -> PodRow:
    spec = pod.template.spec
    return PodRow(
        name=pod.name,
        uid=pod.uid,
        status=summary(world, pod),
        message=explanation(world, pod),
        ready=pod.active and is_ready(world, pod),
        restarts=pod.restarts,
        host=pod.host,
        created=timestamp(pod.created),
        containers=[container.name for container in (*spec.containers, *spec.init_containers)],
        because=pod.because,
    )
