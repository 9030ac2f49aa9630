"""What all workloads share: the pod limit, and whether an apply may change the size."""

from collections.abc import Iterator
from typing import TypeVar

from msgspec.structs import replace

from tidelog.services.registry.common_checks import pod_limit_errors
from tidelog.services.registry.kinds.base import KindRules, UpdateEffects
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.document import Document
from tidelog.shared.model.events.sizes import SizeApplied
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.workloads.group import Resize, Workload, WorkloadSpec
from tidelog.shared.rules.writer_warnings import scale_out_warning

W = TypeVar("W", bound=Workload)
S = TypeVar("S", bound=WorkloadSpec)


class WorkloadRules(KindRules[W, S]):
    def errors(self, plan: Plan, document: Document, spec: S) -> Iterator[Finding]:
        field = "spec.replicas" if spec.size.maximum is None else "spec.maxSize"
        return pod_limit_errors(plan, field, max(spec.size.desired or 0, spec.size.maximum or 0))

    def warnings(self, plan: Plan, document: Document, spec: S) -> Iterator[Finding]:
        old = plan.existing(document)
        if isinstance(old, Workload):
            replicas = _allowed_resize(plan, old, spec)[0].desired or 0
            if warning := scale_out_warning(plan.world, old, replicas):
                yield "spec.replicas", warning

    def update_effects(self, plan: Plan, old: W, spec: S, command: Apply) -> UpdateEffects:
        if command.amend:
            return UpdateEffects()
        resize, reason = _allowed_resize(plan, old, spec)
        events = []
        if resize.of(old.requested_size) != old.requested_size:
            events.append(SizeApplied(resize, resource=old.ref, cause=command.who))
        if kept := _live_values_kept(old, spec, resize):
            return UpdateEffects(events, [f"keeps its live {' and '.join(kept)}, as {reason}"])
        return UpdateEffects(events)


def selector_errors(
    old: Workload, selector: Selector | None, new: Selector | None
) -> Iterator[Finding]:
    """As in Kubernetes, a workload's selector is immutable."""
    if new != selector:
        yield (
            "spec.selector",
            f"it cannot change from {selector}. Delete {old.ref} first, or use a new name",
        )


def _allowed_resize(plan: Plan, old: Workload, spec: WorkloadSpec) -> tuple[Resize, str]:
    """The part of the manifest's size that takes effect, and why the rest does not.

    Applying a manifest again must not undo the work of an autoscaler or a scheduled action.
    """
    if plan.is_scheduled(old):
        return spec.size.changed_bounds(old.spec.size, old.requested_size), "a schedule scales it"
    if plan.is_autoscaled(old) and spec.size.desired is not None:
        return replace(spec.size, desired=None), "a policy scales it"
    return spec.size, "the file gives none"


def _live_values_kept(old: Workload, spec: WorkloadSpec, resize: Resize) -> list[str]:
    """Describe where the size will differ from what the manifest alone would give."""
    live, manifest = old.requested_size, spec.first_size
    new = resize.of(live)
    kept = []
    if new.desired == live.desired and new.desired != manifest.desired:
        kept.append(f"count of {new.desired}")
    if (new.minimum, new.maximum) != (manifest.minimum, manifest.maximum):
        kept.append(f"bounds of {new.minimum} to {new.maximum}")
    return kept
