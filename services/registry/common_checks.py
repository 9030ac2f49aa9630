"""Checks that the rules of several kinds use."""

from collections.abc import Iterator

from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.storage.claim import claim_named
from tidelog.shared.rules.one_writer import workload_of
from tidelog.shared.rules.writer_warnings import RISK, copies_of


def missing_reference(plan: Plan, field: str, namespace: str, target: Target) -> Iterator[Finding]:
    if not plan.has(namespace, target):
        yield field, plan.not_found(namespace, target)


def owned_target(plan: Plan, field: str, namespace: str, target: Target) -> Iterator[Finding]:
    """An owned workload, such as a Deployment's ReplicaSet, cannot be scaled directly."""
    workload = plan.world.find(Resource, namespace, target)
    if workload and workload.owner:
        yield field, f"{workload.owner} sets the size of {workload.ref}. Target that instead"


def pod_limit_errors(plan: Plan, field: str, pods: int) -> Iterator[Finding]:
    limit = plan.settings.max_pods_per_group
    if pods > limit:
        yield field, f"at most {count(limit, 'pod')} are allowed (the setting maxPodsPerGroup)"


def placement_warnings(plan: Plan, field: str, pod: PodSpec) -> Iterator[Finding]:
    """A manifest from a Kubernetes cluster may ask for nodes that only that cluster has."""
    hosts = plan.world.all(Host)
    waits = "so its pods wait until one does. Remove it, or see `tidelog get hosts --show-labels`"
    if pod.node_name and all(host.name != pod.node_name for host in hosts):
        yield f"{field}.nodeName", f"no host has that name, {waits}"
    wanted = pod.node_selector.items()
    if wanted and not any(wanted <= host.all_labels.items() for host in hosts):
        yield f"{field}.nodeSelector", f"no host has those labels, {waits}"


def claim_warnings(plan: Plan, namespace: str, field: str, pod: PodSpec) -> Iterator[Finding]:
    for name in pod.claim_names:
        if not plan.has(namespace, target := claim_named(name)):
            yield f"{field}.volumes", f"{plan.not_found(namespace, target)}. Its pods wait for it"


def copy_warnings(plan: Plan, namespace: str, field: str, pod: PodSpec) -> Iterator[Finding]:
    """For a new resource. Renaming one in its file leaves the old one running."""
    for copy in copies_of(plan.world, namespace, pod):
        old = workload_of(plan.world, copy) if copy.owner else copy
        if old and old.uid not in plan.replaced:
            both = "runs the same program on the same data, so both write at once"
            remedy = f"If this replaces it, delete {old.ref}"
            yield f"{field}.volumes", f"{old.ref} {both}, {RISK}. {remedy}"
            return
