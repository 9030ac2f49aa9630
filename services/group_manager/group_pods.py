"""A group's pods at one moment, sorted into the ways that they count."""

from tidelog.shared.model.base import Instant
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.template_lookup import blueprint
from tidelog.shared.model.workloads.group import Group, Process
from tidelog.shared.model.world import World


class Roster:
    def __init__(self, world: World, group: Group, now: Instant) -> None:
        self.world, self.group, self.now = world, group, now
        self.pods = sorted(world.children(Pod, group.uid), key=lambda pod: (pod.created, pod.uid))
        # Under a health check, a pod that has ended holds its place until that check replaces it.
        checked = group.spec.health_check is not None
        counted = [pod for pod in self.pods if pod.active or (checked and pod.stop is None)]
        successors = {pod.replaces.uid: pod for pod in counted if pod.replaces}
        self.leaving = [(pod, successors[pod.uid]) for pod in counted if pod.uid in successors]
        """Pods that serve on until their successors are ready, each with its successor."""
        self.members = [pod for pod in counted if pod.uid not in successors]
        """The pods that count toward the size."""
        self.shortfall = group.size.desired - len(self.members)
        self.source, self.template, self.image = blueprint(world, group)
        """The template is None if it has nothing that it could launch and keep."""
        selector = group.spec.selector
        if selector and self.template and not selector.matches(group.labels_for(self.template)):
            self.template = None

    def allows(self, *processes: Process) -> bool:
        return not any(process in self.group.spec.suspended for process in processes)

    @property
    def batch(self) -> int:
        """How many pods may be replaced at a time, where there is no hurry: a tenth."""
        return max(1, self.group.size.desired // 10)
