"""Scheduling: choose the zone, and then the host, with the fewest of the group's pods."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from tidelog.services.group_manager.claims import Bindings, Unplaceable
from tidelog.shared.model.compute.host import Host, data_keys
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.world import World

_RESOURCES = {"cpu": "too little CPU left", "memory": "too little memory left"}


class Placement(NamedTuple):
    host: str | None = None
    zone: str | None = None
    unplaced: str = ""
    """Why no host was found."""


def earlier_hosts(world: World, namespace: str, name: str, spec: PodSpec) -> Iterator[str]:
    """The hosts on which a workload or pod of this name has written to these hostPaths.

    So one that is deleted and applied again finds its data, unless it now asks for another host.
    """
    keys = data_keys(namespace, name, spec)
    for host in sorted(world.all(Host), key=lambda host: host.name) if keys else ():
        selected = spec.node_selector.items() <= host.all_labels.items()
        if selected and spec.node_name in {"", host.name} and not keys.isdisjoint(host.data_keys):
            yield host.name


class Placer:
    """Places the pods of one decision, counting those that it has already placed."""

    def __init__(
        self,
        world: World,
        siblings: Sequence[Pod] = (),
        zones: Sequence[str] = (),
        without: str = "",
        namespace: str = "",
    ) -> None:
        """`namespace` is where the pods' claims are looked up."""
        self._world = world
        self._claims = Bindings(world, namespace)
        self._hosts = sorted(
            (h for h in world.all(Host) if h.name != without), key=lambda h: h.name
        )
        self._zones: Sequence[str | None] = zones or [None]
        self._in_zone = Counter(pod.zone for pod in siblings)
        self._on_host = Counter(pod.host for pod in siblings)
        self._last_failure: tuple[PodSpec, str | None, Placement] | None = None
        self._free: dict[tuple[str, str], Fraction] = {}

    def place(self, spec: PodSpec, pinned_host: str | None = None) -> Placement:
        placement = self.find(spec, pinned_host)
        if placement.host:
            self._claims.bind(spec, placement.host)
            self._on_host[placement.host] += 1
            self._in_zone[placement.zone] += 1
            for resource in _RESOURCES:
                if request := spec.request(resource):
                    self._free[placement.host, resource] -= request
        return placement

    def exclude(self, sibling: Pod) -> None:
        """Stop counting a pod that is being stopped, so its replacement may take its place."""
        self._on_host[sibling.host] -= 1
        self._in_zone[sibling.zone] -= 1

    def find(self, spec: PodSpec, pinned_host: str | None = None) -> Placement:
        """Where the pod would go, without reserving anything."""
        # Free capacity only shrinks within a decision, so an identical pod would fail too.
        if (
            self._last_failure
            and self._last_failure[0] is spec
            and self._last_failure[1] == pinned_host
        ):
            return self._last_failure[2]
        placement = self._search(spec, pinned_host)
        if not placement.host:
            self._last_failure = (spec, pinned_host, placement)
        return placement

    def _search(self, spec: PodSpec, pinned_host: str | None) -> Placement:
        if not self._hosts:
            return Placement(unplaced="no host has joined")
        try:
            pinned_host = self._claims.host_for(spec) or pinned_host
        except Unplaceable as problem:
            return Placement(unplaced=str(problem))
        hosts = [host for host in self._hosts if host.name == pinned_host] or self._hosts
        unfit = {host.name: self._why_unfit(host, spec) for host in hosts}
        fitting = [host for host in hosts if not unfit[host.name]]
        for zone in sorted(self._zones, key=self._in_zone.__getitem__):
            if candidates := [host for host in fitting if self._is_in_zone(host, zone)]:
                return Placement(min(candidates, key=self._pod_counts).name, zone)
        if pinned_host in unfit:
            reason = unfit[pinned_host] or "in another zone"
            return Placement(
                unplaced=f"its data is on {pinned_host}, which cannot take it ({reason})"
            )
        counts = Counter(reason or "in another zone" for reason in unfit.values())
        reasons = ", ".join(f"{n} {reason}" for reason, n in sorted(counts.items()))
        return Placement(unplaced=f"no host can take it ({reasons})")

    def _is_in_zone(self, host: Host, zone: str | None) -> bool:
        """If no host declares a zone, it is only a label, and every host counts as in it."""
        declared = zone is not None and any(other.spec.zone == zone for other in self._hosts)
        return host.spec.zone == zone or not declared

    def _pod_counts(self, host: Host) -> tuple[int, int]:
        return self._on_host[host.name], self._world.count_pods_on(host.name)

    def _why_unfit(self, host: Host, spec: PodSpec) -> str:
        """Why the pod cannot run on the host, or "" if it can."""
        if host.lost:
            return "lost"
        if host.cordoned:
            return "cordoned"
        if spec.node_name not in {"", host.name}:
            return "not the nodeName"
        if spec.node_selector and not spec.node_selector.items() <= host.all_labels.items():
            return "not matching the nodeSelector"
        if spec.driver not in host.spec.drivers:
            advice = host.spec.docker_advice
            return f"without {spec.driver.capitalize()}" + (f": {advice}" if advice else "")
        short = (
            f"with {shortage}"
            for resource, shortage in _RESOURCES.items()
            if (request := spec.request(resource)) and request > self._free_capacity(host, resource)
        )
        return next(short, "")

    def _free_capacity(self, host: Host, resource: str) -> Fraction:
        if (host.name, resource) not in self._free:
            capacity = Fraction(host.spec.cpus if resource == "cpu" else host.spec.memory_bytes)
            pods = (pod for pod in self._world.pods_on(host.name) if not pod.finished)
            requested = sum(pod.template.spec.request(resource) for pod in pods)
            self._free[host.name, resource] = capacity - requested
        return self._free[host.name, resource]
