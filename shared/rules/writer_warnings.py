"""Warnings for a command that gives a lone writer's data a second writer. That is allowed."""

import re
from collections.abc import Iterator

from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.storage.claim import claim_named
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World
from tidelog.shared.rules.claims import claims_of
from tidelog.shared.rules.one_writer import is_lone_writer, paths_overlap

RISK = "which would corrupt a database"

_TAG = re.compile(r"(:[^/@]*)?(@.*)?$")
_EXPLICIT_MODES = {"ReadWriteMany", "ReadWriteOncePod"}
"""With these, the user has already said how many pods may write."""


def scale_out_warning(world: World, workload: Workload, replicas: int) -> str:
    """Empty unless it has one replica, and more would write to the same claim."""
    if replicas <= 1 or workload.size.desired > 1:
        return ""
    own = workload.spec.claim_templates if isinstance(workload, StatefulSet) else ()
    for pod in world.pods_of(workload):
        templated = {each.claim_name(pod.name) for each in own}
        shared = pod.template.spec.written_claims - templated
        for claim in claims_of(world, pod):
            if claim.name in shared and _EXPLICIT_MODES.isdisjoint(claim.spec.access_modes):
                return (
                    f"all the pods of {workload.ref} write to {claim_named(claim.name)} at once, "
                    f"{RISK}. Unless the app is made for that, keep to 1 replica"
                )
    return ""


def copies_of(world: World, namespace: str, spec: PodSpec) -> Iterator[Pod]:
    """The lone writers that run the same program on the same data, as after a rename."""
    for pod in world.all(Pod) if spec.writes_data else ():
        theirs = pod.template.spec
        same_claim = pod.namespace == namespace and spec.written_claims & theirs.written_claims
        same_path = paths_overlap(spec, theirs) and spec.node_name in {"", None, pod.host}
        is_copy = (same_claim or same_path) and _program(spec) == _program(theirs)
        if is_copy and pod.active and is_lone_writer(world, pod):
            yield pod


def _program(spec: PodSpec) -> object:
    return [(_TAG.sub("", each.image or ""), each.command, each.args) for each in spec.containers]
