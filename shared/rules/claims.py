"""Which pods use a PersistentVolumeClaim, and when they may start."""

from collections.abc import Iterator

from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.storage.claim import Claim, claim_named
from tidelog.shared.model.world import World


def claims_of(world: World, pod: Pod) -> Iterator[Claim]:
    """Those that exist."""
    for name in pod.template.spec.claim_names:
        if claim := world.find(Claim, pod.namespace, claim_named(name)):
            yield claim


def pods_using(world: World, claim: Claim) -> list[Pod]:
    """The pods that are on a host and have not ended, oldest first."""
    pods = (pod for pod in world.referrers(Pod, claim) if pod.host and not pod.finished)
    return sorted(pods, key=lambda pod: pod.applied)


def may_be_removed(world: World, claim: Claim) -> bool:
    return claim.deleting and not pods_using(world, claim)


def why_not_provisioned(world: World, pod: Pod) -> str:
    """Why one of a placed pod's claims cannot be mounted yet, or "" if all can."""
    for name in pod.template.spec.claim_names:
        target = claim_named(name)
        claim = world.find(Claim, pod.namespace, target)
        if claim is None:
            return f"there is no {target}"
        if claim.host != pod.host or not claim.location:
            return f"{target} is not provisioned yet{claim.problem and f': {claim.problem}'}"
    return ""
