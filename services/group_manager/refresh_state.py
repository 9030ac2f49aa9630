"""Where a group's instance refresh stands: which pods are outdated, and which are proven."""

from functools import cached_property
from math import ceil

from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.group_manager.health_checks import EARLY_EXIT_SECONDS
from tidelog.services.group_manager.slow_start import CONFIRM_SECONDS
from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.common.formatting import count, duration
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.workloads.refresh import Refresh, RefreshProgress

STUCK_SECONDS = 3600


def matches(state: GroupState, pod: Pod) -> bool:
    """Whether the pod is what the group would launch now. podLabels change in place."""
    if (wanted := state.template) is None:
        return False
    labels = pod.template.metadata.labels | state.group.spec.pod_labels
    return (
        (pod.source is None or pod.source.version in {None, state.version})
        and pod.template.spec == wanted.spec
        and pod.template.metadata.annotations == wanted.metadata.annotations
        and wanted.metadata.labels.items() <= labels.items()
    )


class RefreshState:
    def __init__(self, state: GroupState, refresh: Refresh) -> None:
        self.state, self.refresh, self.preferences = state, refresh, refresh.preferences
        ignores = self.preferences.scale_in_protected_instances == "Ignore"
        old = {pod.uid for pod in state.members if self.is_outdated(pod)}
        self.outdated = [p for p in state.members if p.uid in old and not (ignores and p.protected)]
        self.current = [pod for pod in state.members if pod.uid not in old]
        self.unproven = [pod for pod in self.current if not self.is_proven(pod)]

    def is_outdated(self, pod: Pod) -> bool:
        keeps_matching = self.preferences.skip_matching or self.refresh.rollback
        is_old = not keeps_matching and pod.applied < self.refresh.started_by
        return is_old or not matches(self.state, pod)

    def is_serving(self, pod: Pod) -> bool:
        host = self.state.world.host(pod.host or "")
        return pod.active and pod.ready and not pod.unhealthy and not (host and host.lost)

    @cached_property
    def warmup(self) -> Seconds:
        spec = self.state.group.spec
        grace = spec.health_check.grace if spec.health_check else None
        choices = (self.preferences.instance_warmup, spec.default_warmup, grace)
        return next((each for each in choices if each is not None), 0)

    def proven_at(self, pod: Pod) -> Instant | None:
        """A pod with no probe is ready as it starts, so even with no warm-up it must last a bit."""
        if not self.is_serving(pod):
            return None
        least = EARLY_EXIT_SECONDS if pod.failures or pod.failing else CONFIRM_SECONDS
        warmup = self.warmup if pod.applied > self.refresh.started_by else 0
        return pod.available_from(max(warmup, least), self.state.now)

    def is_proven(self, pod: Pod) -> bool:
        return (time := self.proven_at(pod)) is not None and time <= self.state.now

    @property
    def healthy(self) -> int:
        """A pod and its replacement count once, and a new pod only after its warm-up."""
        unproven = {pod.uid for pod in self.unproven}
        members = {p.uid for p in self.state.members if self.is_serving(p)} - unproven
        pairs = self.state.being_replaced
        return len(members | {new.uid for old, new in pairs if self.is_serving(old)})

    @property
    def min_healthy(self) -> int:
        desired, preferences = self.state.group.size.desired, self.preferences
        share = ceil(desired * preferences.min_healthy_percentage / 100)
        return min(desired, max(share, preferences.min_in_service))

    @property
    def max_surge(self) -> int:
        """If the two percentages leave no room, the minimum wins, and one pod is launched first."""
        desired = self.state.group.size.desired
        surge = desired * (self.preferences.max_healthy_percentage - 100) // 100
        return max(surge, int(self.min_healthy == desired))

    @property
    def free_slots(self) -> int:
        """How many more replacements may begin now."""
        width = self.state.group.size.desired - self.min_healthy + self.max_surge
        width = min(width, self.preferences.max_batch_size or width)
        return max(0, width - len(self.unproven) - max(0, self.state.shortfall))

    @cached_property
    def progress(self) -> RefreshProgress:
        state = self.state
        missing = max(0, state.shortfall)
        remaining = len(self.outdated) + len(self.unproven) + missing
        total = len(self.outdated) + len(self.current) + missing
        paused = not state.allows("InstanceRefresh", "Launch", "Terminate")
        return RefreshProgress(remaining, total, paused)

    @property
    def leaving(self) -> list[Pod]:
        """The outdated pods that no longer count, but still run."""
        members = {pod.uid for pod in self.state.members}
        return [pod for pod in self.state.pods if pod.uid not in members and self.is_outdated(pod)]

    @property
    def bake_ends(self) -> Instant:
        baking = self.refresh.status == "Baking"
        return self.refresh.progressed + (self.preferences.bake_time if baking else 0)

    @property
    def deadline(self) -> Instant:
        """When it fails for lack of progress."""
        return self.bake_ends + self.warmup + STUCK_SECONDS

    @property
    def waiting_for(self) -> str:
        state = self.state
        if self.progress.paused:
            return "its InstanceRefresh, Launch or Terminate process is suspended"
        if state.template is None or state.shortfall > 0:
            return state.group.blocked or state.missing_template or "pods have yet to be launched"
        if self.unproven:
            return self._why_unproven(self.unproven[0])
        if self.outdated:
            protected = all(pod.protected for pod in self.outdated)
            what = "protected from scale-in" if protected else "yet to be replaced"
            return f"it has {count(len(self.outdated), 'pod')} {what}"
        if self.leaving:
            return f"{self.leaving[0].ref} has yet to stop"
        return f"it is baking for {duration(self.preferences.bake_time)}"

    def _why_unproven(self, pod: Pod) -> str:
        if self.is_serving(pod):
            return f"{pod.ref} is warming up"
        detail = pod.unplaced or pod.status.unready or ("it has ended" if pod.finished else "")
        return f"{pod.ref} is not ready{detail and f' ({detail})'}"
