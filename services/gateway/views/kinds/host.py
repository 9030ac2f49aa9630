"""Host."""

from collections.abc import Iterable, Sequence

from tidelog.services.gateway.views.kinds.pod import summary
from tidelog.services.gateway.views.page import Page, field, table
from tidelog.services.gateway.views.view import Cells, Json, View, condition
from tidelog.shared.model.base import Labels, Resource
from tidelog.shared.model.common.formatting import age
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log import codec
from tidelog.shared.model.world import World


class HostView(View[Host]):
    def manifest(self) -> Json:
        host = self.resource
        spec = {key: value for key, value in codec.plain(host.spec).items() if key != "type"}
        version = KINDS[host.kind].api_version
        return {"apiVersion": version, "kind": host.kind, "metadata": {}, "spec": spec}

    def live_spec(self) -> Json:
        return {"unschedulable": self.resource.cordoned}

    @staticmethod
    def labels(resource: Host) -> Labels:
        return resource.all_labels

    @staticmethod
    def dependents(world: World, host: Host, /) -> Sequence[Resource]:
        return world.pods_on(host.name)

    def status(self) -> Json:
        world, host = self.world, self.resource
        pods = world.pods_on(host.name)
        leaving = [pod for pod in pods if host.draining and _delays_drain(host, pod)]
        return {
            "ready": not host.lost,
            "draining": host.draining,
            "addresses": [
                {"type": "InternalIP", "address": host.spec.address},
                {"type": "Hostname", "address": host.name},
            ],
            "pods": len(pods),
            "podsToMove": _names(pod for pod in leaving if not pod.runs_a_job),
            "podsToFinish": _names(pod for pod in leaving if pod.runs_a_job),
            "conditions": [condition("Ready", not host.lost, "HostLost" if host.lost else "")],
        }

    def row(self) -> tuple[Cells, Cells]:
        world, host = self.world, self.resource
        spec = host.spec
        return {
            "STATUS": _state(host),
            "ZONE": spec.zone,
            "PODS": world.count_pods_on(host.name),
        }, {
            "ADDRESS": spec.address,
            "CPUS": f"{spec.cpus:g}",
            "MEMORY": _memory(spec.memory_bytes),
            "DRIVERS": ",".join(spec.drivers),
        }

    def page(self) -> Page:
        world, host, now = self.world, self.resource, self.now
        spec, pods = host.spec, world.pods_on(host.name)
        running = [pod.template.spec for pod in pods if not pod.finished]
        cpus, memory = (float(sum(s.request(name) for s in running)) for name in ("cpu", "memory"))
        rows = ((p.namespace, p.name, summary(world, p), age(now - p.created)) for p in pods)
        return [
            field("Status", _state(host)),
            field("Address", spec.address),
            field("Zone", spec.zone),
            field("Drivers", ", ".join(spec.drivers)),
            *(field("Problem", problem) for problem in host.name_problems),
            field("CPU", f"{cpus:g} requested of {spec.cpus:g}"),
            field("Memory", f"{_memory(memory)} requested of {_memory(spec.memory_bytes)}"),
            *table("Pods", ("Namespace", "Name", "Status", "Age"), rows),
        ]


def _delays_drain(host: Host, pod: Pod) -> bool:
    if pod.stop:
        # A lost host never reports that a pod has stopped, so a drain does not wait for that.
        return not host.lost
    return pod.active and (pod.movable or pod.runs_a_job)


def _names(pods: Iterable[Pod]) -> list[str]:
    return sorted(f"{pod.namespace}/{pod.name}" for pod in pods)


def _state(host: Host) -> str:
    flags = {"SchedulingDisabled": host.cordoned, "Draining": host.draining}
    return ",".join(["NotReady" if host.lost else "Ready", *(f for f, on in flags.items() if on)])


def _memory(size: float) -> str:
    return f"{size / 2**30:.1f}Gi" if size >= 2**30 else f"{size / 2**20:.0f}Mi"
