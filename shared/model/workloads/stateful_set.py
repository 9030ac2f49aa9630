"""A StatefulSet: a group whose pods have ordinals, and claims of their own."""

from typing import Any, Literal, Self

from msgspec.structs import replace

from tidelog.shared.model.base import (
    EventId,
    Labels,
    Lookup,
    Stamp,
    Value,
    derive_uid,
    name_suffix,
)
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.compute.volumes import ClaimVolume, Volume
from tidelog.shared.model.log.codec import canonical
from tidelog.shared.model.storage.claim import ClaimSpec
from tidelog.shared.model.workloads.deployment import CHANGE_CAUSE
from tidelog.shared.model.workloads.group import Group, GroupSpec

REVISION_LABEL = "controller-revision-hash"
POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name"
POD_INDEX_LABEL = "apps.kubernetes.io/pod-index"


class ClaimTemplate(Value):
    name: str
    spec: ClaimSpec = ClaimSpec()
    labels: Labels = {}
    annotations: Labels = {}

    def claim_name(self, pod_name: str) -> str:
        return f"{self.name}-{pod_name}"


class StatefulSetSpec(GroupSpec, kw_only=True):
    template: PodTemplate
    selector: Selector
    service_name: str = ""
    claim_templates: tuple[ClaimTemplate, ...] = ()
    pod_management_policy: Literal["OrderedReady", "Parallel"] = "OrderedReady"
    update_strategy: Literal["RollingUpdate", "OnDelete"] = "RollingUpdate"
    partition: int = 0
    """How many pods, from the first ordinal, keep the stable revision."""
    first_ordinal: int = 0
    revision_history_limit: int = 10


class TemplateRevision(Value):
    """What Kubernetes calls a ControllerRevision."""

    number: int
    hash: str
    template: PodTemplate
    applied: EventId
    change_cause: str = ""
    """Set once it is superseded. The latest revision's is the StatefulSet's annotation."""

    @classmethod
    def of(cls, template: PodTemplate, number: int, at: Stamp) -> Self:
        return cls(number, name_suffix(derive_uid(canonical(template)), 10), template, at.id)


class StatefulSet(Group, kw_only=True):
    spec: StatefulSetSpec
    revisions: tuple[TemplateRevision, ...]
    """Oldest first. The last has the spec's template."""
    rolled_out: str = ""
    """The hash of the last revision that every pod was available on."""

    @classmethod
    def initial_status(cls, spec: Any, at: Stamp) -> dict[str, Any]:
        first = TemplateRevision.of(spec.template, 1, at)
        return super().initial_status(spec, at) | {"revisions": (first,)}

    def update(
        self, spec: StatefulSetSpec, changed: tuple[str, ...], at: Stamp, world: Lookup
    ) -> Self:
        """A new template is a new revision. One that comes back gets a new number."""
        updated = super().update(spec, changed, at, world)
        latest = TemplateRevision.of(spec.template, self.latest.number + 1, at)
        if latest.hash == self.latest.hash:
            return updated
        superseded = replace(self.latest, change_cause=self.change_cause_of(self.latest))
        older = [each for each in (*self.revisions[:-1], superseded) if each.hash != latest.hash]
        recent = older[max(0, len(older) - spec.revision_history_limit) :]
        kept = (each for each in older if each in recent or each.hash == self.stable.hash)
        return replace(updated, revisions=(*kept, latest))

    @property
    def latest(self) -> TemplateRevision:
        return self.revisions[-1]

    @property
    def stable(self) -> TemplateRevision:
        """Upstream's currentRevision."""
        return self.revision_with(self.rolled_out) or self.revisions[0]

    def revision_with(self, digest: str) -> TemplateRevision | None:
        return next((each for each in self.revisions if each.hash == digest), None)

    def revision_for(self, ordinal: int) -> TemplateRevision:
        held_back = ordinal < self.spec.first_ordinal + self.spec.partition
        return self.stable if held_back else self.latest

    def role_of(self, revision: TemplateRevision) -> Literal["stable", "new", "old"]:
        if revision.hash == self.rolled_out:
            return "stable"
        return "new" if revision is self.latest else "old"

    def change_cause_of(self, revision: TemplateRevision) -> str:
        is_latest = revision is self.latest
        return self.annotations.get(CHANGE_CAUSE, "") if is_latest else revision.change_cause

    @property
    def ordinals(self) -> range:
        return range(self.spec.first_ordinal, self.spec.first_ordinal + self.size.desired)

    def pod_name(self, ordinal: int) -> str:
        return f"{self.name}-{ordinal}"

    def ordinal_in(self, pod_name: str) -> int | None:
        """None if it is not the name of one of this set's pods."""
        digits = pod_name.rpartition("-")[2]
        return (
            int(digits) if digits.isdecimal() and pod_name == self.pod_name(int(digits)) else None
        )

    def pod_template(self, ordinal: int, revision: TemplateRevision) -> PodTemplate:
        """A revision's template, with the identity and the claims of one pod."""
        name, template = self.pod_name(ordinal), revision.template
        identity = {
            REVISION_LABEL: f"{self.name}-{revision.hash}",
            POD_NAME_LABEL: name,
            POD_INDEX_LABEL: str(ordinal),
        }
        claims = (
            Volume(each.name, persistent_volume_claim=ClaimVolume(each.claim_name(name)))
            for each in self.spec.claim_templates
        )
        spec = replace(
            template.spec,
            volumes=(*template.spec.volumes, *claims),
            hostname=name,
            subdomain=self.spec.service_name,
        )
        metadata = replace(template.metadata, labels=template.metadata.labels | identity)
        return replace(template, spec=spec, metadata=metadata)


def revision_hash(pod: Pod) -> str:
    return pod.template.metadata.labels.get(REVISION_LABEL, "").rpartition("-")[2]
