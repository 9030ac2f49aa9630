"""Choosing a host: the emptiest zone, then the host with the fewest of the group's pods."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.world import World

_RESOURCES = {"cpu": "too little CPU left", "memory": "too little memory left"}


class Placement(NamedTuple):
    host: str | None = None
    zone: str | None = None
    unplaced: str = ""


class Placer:
    """Places the pods of one decision, counting those that it has already placed."""

    def __init__(
        self,
        world: World,
        siblings: Sequence[Pod] = (),
        zones: Sequence[str] = (),
        without: str = "",
    ) -> None:
        self._world = world
        self._hosts = sorted(
            (h for h in world.all(Host) if h.name != without), key=lambda h: h.name
        )
        self._zones: Sequence[str | None] = zones or [None]
        self._in_zone = Counter(pod.zone for pod in siblings)
        self._on_host = Counter(pod.host for pod in siblings)
        self._refused: tuple[PodSpec, str | None, Placement] | None = None
        self._room: dict[tuple[str, str], Fraction] = {}

    def place(self, spec: PodSpec, home: str | None = None) -> Placement:
        placement = self.find(spec, home)
        if placement.host:
            self._on_host[placement.host] += 1
            self._in_zone[placement.zone] += 1
            for resource in _RESOURCES:
                if request := spec.request(resource):
                    self._room[placement.host, resource] -= request
        return placement

    def discount(self, sibling: Pod) -> None:
        """A pod that is to stop must not keep its replacement out of its zone, or off its host."""
        self._on_host[sibling.host] -= 1
        self._in_zone[sibling.zone] -= 1

    def find(self, spec: PodSpec, home: str | None = None) -> Placement:
        """Where the pod would go."""
        # Room only shrinks within a decision, so a refusal holds for the pod's like.
        if self._refused and self._refused[0] is spec and self._refused[1] == home:
            return self._refused[2]
        placement = self._search(spec, home)
        if not placement.host:
            self._refused = (spec, home, placement)
        return placement

    def _search(self, spec: PodSpec, home: str | None) -> Placement:
        if not self._hosts:
            return Placement(unplaced="no host has joined")
        hosts = [host for host in self._hosts if host.name == home] or self._hosts
        obstacles = {host.name: self._obstacle(host, spec) for host in hosts}
        fitting = [host for host in hosts if not obstacles[host.name]]
        for zone in sorted(self._zones, key=self._in_zone.__getitem__):
            if candidates := [host for host in fitting if self._serves(host, zone)]:
                return Placement(min(candidates, key=self._crowding).name, zone)
        if home in obstacles:
            obstacle = obstacles[home] or "in another zone"
            return Placement(unplaced=f"its data is on {home}, which cannot take it ({obstacle})")
        tally = Counter(obstacle or "in another zone" for obstacle in obstacles.values())
        reasons = ", ".join(f"{n} {obstacle}" for obstacle, n in sorted(tally.items()))
        return Placement(unplaced=f"no host can take it ({reasons})")

    def _serves(self, host: Host, zone: str | None) -> bool:
        """A zone that no host declares is only a label, and any host serves it."""
        declared = zone is not None and any(other.spec.zone == zone for other in self._hosts)
        return host.spec.zone == zone or not declared

    def _crowding(self, host: Host) -> tuple[int, int]:
        return self._on_host[host.name], self._world.count_pods_on(host.name)

    def _obstacle(self, host: Host, spec: PodSpec) -> str:
        if host.lost:
            return "lost"
        if host.cordoned:
            return "cordoned"
        if spec.node_name not in {"", host.name}:
            return "not the nodeName"
        if spec.node_selector and not spec.node_selector.items() <= host.all_labels.items():
            return "not matching the nodeSelector"
        if spec.driver not in host.spec.drivers:
            return f"without {spec.driver.capitalize()}"
        short = (
            f"with {lack}"
            for resource, lack in _RESOURCES.items()
            if (request := spec.request(resource)) and request > self._room_on(host, resource)
        )
        return next(short, "")

    def _room_on(self, host: Host, resource: str) -> Fraction:
        if (host.name, resource) not in self._room:
            capacity = Fraction(host.spec.cpus if resource == "cpu" else host.spec.memory_bytes)
            pods = (pod for pod in self._world.pods_on(host.name) if not pod.finished)
            requested = sum(pod.template.spec.request(resource) for pod in pods)
            self._room[host.name, resource] = capacity - requested
        return self._room[host.name, resource]
