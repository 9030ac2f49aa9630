"""What a release checks, beyond what an apply does."""

from collections.abc import Iterator

from tidelog.services.registry import apply, stack_members
from tidelog.services.registry.plan import Plan
from tidelog.services.registry.releases.stages import runs_once
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.compute.pod_template import PodSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log.answers import Refused, Remark
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.workloads.deployment import DeploymentSpec
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.documents import find_live
from tidelog.shared.rules.one_writer import is_lone_writer, paths_overlap
from tidelog.shared.rules.pinning import own_template
from tidelog.shared.rules.releases.hooks import is_hook


def checked_plan(
    world: World,
    documents: tuple[Document, ...],
    command: Apply,
    now: Instant,
    *,
    is_rollback: bool,
) -> Plan:
    """A hook replaces the Job of its name, and a rollback leaves every Job as it is."""
    plan = apply.complete(Plan(world, documents, now, runs_once if is_rollback else is_hook))
    apply.refuse_if_invalid(plan, command)
    errors = [
        Remark(message, index, "metadata.name")
        for index, each in enumerate(documents)
        for message in (*_hook_errors(world, each, command.stack), *_writer_errors(plan, each))
    ]
    if errors:
        raise Refused(*errors)
    return plan


def _hook_errors(world: World, document: Document, stack: str) -> Iterator[str]:
    if is_hook(document) and (job := find_live(world, document)):
        other = stack_members.stack_of(world, job)
        if owner := job.owner or (other.ref if other and other.name != stack else None):
            yield f"{job.ref} belongs to {owner}. Give it another name"


def _writer_errors(plan: Plan, document: Document) -> Iterator[str]:
    """What a release drops runs until the end, so a renamed database would run beside itself."""
    template, spec = own_template(document.spec), document.spec
    overlaps = isinstance(spec, DeploymentSpec) and spec.asks_for_overlap
    if template and KINDS[document.kind].is_workload and not (overlaps or plan.existing(document)):
        for old in plan.pruned.values():
            if _writes_alone(plan.world, old, template.spec):
                yield (
                    f"{old.ref} writes to the same data, and would run until the release has "
                    f"succeeded. Keep its name and kind, or first delete {old.ref}"
                )


def _writes_alone(world: World, workload: Resource, ours: PodSpec) -> bool:
    for pod in world.pods_of(workload) if isinstance(workload, Workload) else ():
        theirs = pod.template.spec
        shared = ours.written_claims & theirs.written_claims or paths_overlap(ours, theirs)
        if shared and pod.active and is_lone_writer(world, pod):
            return True
    return False
