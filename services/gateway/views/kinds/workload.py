"""What the kinds that keep a number of pods running have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from tidelog.services.gateway.views.kinds import autoscaler, scheduled_action
from tidelog.services.gateway.views.kinds.pod import is_ready, unready_pod_findings
from tidelog.services.gateway.views.page import Page, condition_table, date, optional
from tidelog.services.gateway.views.pod_template import container_cells, template_lines
from tidelog.services.gateway.views.view import (
    Cells,
    Finding,
    Json,
    View,
    condition,
    without_blanks,
)
from tidelog.services.replay.history import History
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import count, timestamp
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.scaling.scheduled_action import Schedule
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.world import World

W = TypeVar("W", bound=Group | Deployment)

REVISION_PREFIXES = {"Deployment": "deployment.kubernetes.io", "Rollout": "rollout.argoproj.io"}
_SUSPENDED = {
    "Launch": "no pod is launched",
    "Terminate": "no pod is stopped",
    "AlarmNotification": "its policies do not act",
    "ScheduledActions": "its schedules do not run",
}


class Counts(NamedTuple):
    desired: int
    current: int
    ready: int
    available: int

    @property
    def unavailable(self) -> int:
        return max(self.desired, self.current) - self.available


def counts(world: World, workload: Workload, now: Instant) -> Counts:
    active = [pod for pod in world.pods_of(workload) if pod.active]
    ready = [pod for pod in active if is_ready(world, pod)]
    wait = world.top_level(workload).spec.min_ready_seconds
    # Skip the time check if minReadySeconds is 0, since the host's clock may be ahead.
    available = sum(not wait or (pod.available_from(wait, now) or 0) <= now for pod in ready)
    return Counts(workload.requested_size.desired, len(active), len(ready), available)


class WorkloadView(View[W]):
    @cached_property
    def pods(self) -> Counts:
        return counts(self.world, self.resource, self.now)

    @staticmethod
    def scalers(world: World, workload: W, /) -> list[Scaler]:
        return [*world.referrers(Scaler, workload)]

    def live_spec(self) -> Json:
        return {"replicas": self.resource.requested_size.desired}

    def status(self) -> Json:
        world, workload = self.world, self.resource
        cooldown_ends = workload.cooldown_until(self.now)
        status: Json = {
            "replicas": self.pods.current,
            "readyReplicas": self.pods.ready,
            "availableReplicas": self.pods.available,
            "terminatingReplicas": sum(pod.stop is not None for pod in world.pods_of(workload)),
            "cooldownEnds": timestamp(cooldown_ends) if cooldown_ends else None,
            **self.extra_status(),
        }
        if blocked := held_back(world, workload):
            failure = condition("ReplicaFailure", is_true=True, reason="HeldBack", message=blocked)
            status["conditions"] = [*status.get("conditions", ()), failure]
        return without_blanks(status)

    def extra_status(self) -> Json:
        return {}

    def template_cells(self) -> Cells:
        return container_cells(template_of(self.world, self.resource))

    def page(self) -> Page:
        world, workload = self.world, self.resource
        template, cooldown_ends = template_of(world, workload), workload.cooldown_until(self.now)
        policies = map(autoscaler.short_description, self.scalers(world, workload))
        return [
            *optional("Selector", workload.spec.selector),
            *self.replica_lines(),
            *optional("Held Back", held_back(world, workload)),
            *optional("Scaling Policies", ", ".join(policies)),
            *scheduled_action.upcoming_lines(world, workload, self.now),
            *optional("Cooldown Ends", cooldown_ends and date(cooldown_ends)),
            *(template_lines(template) if template else ()),
            *condition_table(self.status()),
        ]

    @abstractmethod
    def replica_lines(self) -> Page:
        """The top of the page: how many pods it has, and how it manages them."""

    def why_not(self, history: History) -> Iterator[Finding]:
        world, workload = self.world, self.resource
        yield from _size_findings(world, workload)
        yield from _group_findings(world, workload)
        yield from _cooldown_findings(world, workload, self.now)
        yield from unready_pod_findings(world, workload, world.pods_of(workload))
        yield from _schedule_findings(world, workload, self.now)


def _groups(world: World, workload: Workload) -> Sequence[Group]:
    """The groups that own its pods."""
    return [workload] if isinstance(workload, Group) else world.children(Group, workload.uid)


def held_back(world: World, workload: Workload) -> str:
    return "; ".join(group.blocked for group in _groups(world, workload) if group.blocked)


def _size_findings(world: World, workload: Workload) -> Iterator[Finding]:
    size = workload.size
    pods = [pod for pod in world.pods_of(workload) if pod.active]
    ready = sum(is_ready(world, pod) for pod in pods)
    message = f"Wants {count(size.desired, 'pod')}, and has {len(pods)}, with {ready} ready."
    yield Finding(workload, "Size", message, obstacle=False)
    if workload.owner:
        yield Finding(workload, "Managed", f"{workload.owner} sets its size.", obstacle=False)
    if size.desired == size.maximum:
        yield Finding(workload, "AtMaximum", f"Is at its maximum of {size.maximum}.")
    if size.desired == size.minimum > 0:
        message = f"Is at its minimum of {size.minimum}."
        yield Finding(workload, "AtMinimum", message, obstacle=False)
    if workload.requests:
        message = f"A request to scale to {workload.requested_size.desired} is pending. "
        yield Finding(workload, "Unanswered", f"{message}If that lasts, see `tidelog status`.")


def _group_findings(world: World, workload: Workload) -> Iterator[Finding]:
    for group in _groups(world, workload):
        if group.blocked:
            yield Finding(group, "Blocked", f"Cannot reach its size: {group.blocked}.")
        for process in group.spec.suspended:
            if effect := _SUSPENDED.get(process):
                yield Finding(group, "Suspended", f"{process} is suspended, so {effect}.")


def _cooldown_findings(world: World, workload: Workload, now: Instant) -> Iterator[Finding]:
    policies = world.referrers(Policy, workload)
    if any(policy.spec.policy_type == "SimpleScaling" for policy in policies):
        if workload.cooldown_until(now):
            message = f"Simple policies are cooling down until {timestamp(workload.cooldown_ends)}."
            yield Finding(workload, "CoolingDown", message)
        elif workload.activity:
            message = f"the change of {timestamp(workload.activity.started)}"
            yield Finding(
                workload, "StillScaling", f"Simple policies wait for {message} to finish."
            )


def _schedule_findings(world: World, workload: Workload, now: Instant) -> Iterator[Finding]:
    scalers = world.referrers(Scaler, workload)
    schedules = [
        each for target in (workload, *scalers) for each in world.referrers(Schedule, target)
    ]
    if not schedules and not scalers and not workload.owner:
        message = (
            "No policy, autoscaler or schedule targets it, so only `scale` and `apply` resize it."
        )
        yield Finding(workload, "NoPolicy", message, obstacle=False)
    for schedule in schedules:
        run = next(schedule.next_runs(now), None)
        message = (
            f"Next sets {schedule.spec.resize} at {timestamp(run)}." if run else "Is finished."
        )
        yield Finding(schedule, "Scheduled", message, obstacle=False)
