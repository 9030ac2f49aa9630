"""Binding a PersistentVolumeClaim to a host, and keeping its pods there."""

from typing import NamedTuple

from tidelog.shared.model.compute.pod_template import Driver, PodSpec
from tidelog.shared.model.events.claims import ClaimBound, ClaimRemoved
from tidelog.shared.model.storage.claim import Claim, claim_named
from tidelog.shared.model.world import World
from tidelog.shared.rules.claims import may_be_removed, pods_using
from tidelog.shared.rules.decision import Decision

_CANNOT_MOUNT = {
    "docker": "a Docker volume, which a process cannot mount",
    "process": "a folder for processes, which a container cannot mount",
}


def reconcile_claim(world: World, claim: Claim) -> Decision:
    if claim.host is None and (pods := pods_using(world, claim)):
        first = pods[0]
        assert first.host
        driver = first.template.spec.driver
        return Decision([ClaimBound(first.host, driver, resource=claim.ref, cause=first.applied)])
    # If it has a host, the agent there removes it.
    if may_be_removed(world, claim) and not (claim.host and world.host(claim.host)):
        return Decision([ClaimRemoved(resource=claim.ref, cause=claim.because)])
    return Decision()


class Binding(NamedTuple):
    host: str
    driver: Driver


class Unplaceable(Exception):
    """A pod's claims keep it off every host."""


class Bindings:
    """Where a namespace's claims are, counting the pods that one decision has already placed."""

    def __init__(self, world: World, namespace: str) -> None:
        self._world, self._namespace = world, namespace
        self._new: dict[str, Binding] = {}

    def bind(self, spec: PodSpec, host: str) -> None:
        self._new |= dict.fromkeys(spec.claim_names, Binding(host, spec.driver))

    def host_for(self, spec: PodSpec) -> str | None:
        """The only host that the pod may run on, or None if none of its claims is bound."""
        hosts = {host for name in spec.claim_names if (host := self._host_of(name, spec))}
        if len(hosts) > 1:
            raise Unplaceable(f"its claims are on different hosts ({', '.join(sorted(hosts))})")
        return next(iter(hosts), None)

    def _host_of(self, name: str, spec: PodSpec) -> str | None:
        target = claim_named(name)
        claim = self._world.find(Claim, self._namespace, target)
        if claim is None:
            raise Unplaceable(f"there is no {target}")
        if claim.deleting:
            raise Unplaceable(f"{target} is being deleted")
        binding = self._binding(claim)
        driver = binding.driver if binding else "docker" if claim.spec.volume_name else spec.driver
        if driver != spec.driver:
            raise Unplaceable(f"{target} is {_CANNOT_MOUNT[driver]}")
        if binding and not self._world.host(binding.host):
            raise Unplaceable(
                f"its data is on {binding.host}, which was deleted. "
                f"Join that host again, or delete {target} to give the data up"
            )
        return binding.host if binding else None

    def _binding(self, claim: Claim) -> Binding | None:
        if claim.host and claim.driver:
            return Binding(claim.host, claim.driver)
        for pod in pods_using(self._world, claim):
            return Binding(pod.host or "", pod.template.spec.driver)
        return self._new.get(claim.name)
