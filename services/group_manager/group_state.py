"""A group and its pods, as one decision sees them."""

from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.template_lookup import resolve_template
from tidelog.shared.model.workloads.group import Group, Process
from tidelog.shared.model.world import World


class GroupState:
    def __init__(self, world: World, group: Group, now: Instant) -> None:
        self.world, self.group, self.now = world, group, now
        self.pods = sorted(world.children(Pod, group.uid), key=lambda pod: (pod.created, pod.uid))
        # With a health check, an exited pod still counts, because the check will replace it.
        has_check = group.spec.health_check is not None
        counted = [pod for pod in self.pods if pod.active or (has_check and pod.stop is None)]
        replacements = {pod.replaces.uid: pod for pod in counted if pod.replaces}
        self.being_replaced = [
            (pod, replacements[pod.uid]) for pod in counted if pod.uid in replacements
        ]
        """Pairs of a pod and its replacement. The pod keeps serving until that one is ready."""
        self.members = [pod for pod in counted if pod.uid not in replacements]
        """The pods that count toward the desired size."""
        self.shortfall = group.size.desired - len(self.members)
        """Negative if the group has too many pods."""
        resolved = resolve_template(world, group)
        self.template_changed_by = resolved.changed_by(group)
        self.source, self.template, self.image, self.version, self.missing_template = resolved
        """The template is None if it is missing, or if the selector would not match its pods."""
        selector = group.spec.selector
        if selector and self.template and not selector.matches(group.labels_for(self.template)):
            self.template = None

    def allows(self, *processes: Process) -> bool:
        """Whether none of these AutoScalingGroup processes is suspended."""
        return not any(process in self.group.spec.suspended for process in processes)

    @property
    def batch_size(self) -> int:
        """How many pods may be replaced at once when it is not urgent: 10% of the group."""
        return max(1, self.group.size.desired // 10)
