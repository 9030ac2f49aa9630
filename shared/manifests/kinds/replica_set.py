"""ReplicaSet, and the fields that a Deployment shares with it."""

from typing import Self

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.metadata import Body
from tidelog.shared.manifests.struct_reader import rules
from tidelog.shared.model.base import Value
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.workloads.group import GroupSpec, Resize


class ReplicaSetFields(Value, kw_only=True):
    replicas: int | None = None
    selector: Selector
    template: PodTemplate
    min_ready_seconds: int = 0


def check_template(selector: Selector, template: PodTemplate, at: Place) -> None:
    labels = template.metadata.labels
    if not selector.matches(labels):
        listed = ",".join(f"{key}={value}" for key, value in sorted(labels.items())) or "none"
        at["selector"].error(
            f"{selector} does not match the template's labels ({listed}). Make them agree"
        )
    if template.spec.restart_policy != "Always":
        at["template"]["spec"]["restartPolicy"].error("must be Always here. Remove it")


rules(ReplicaSetFields, finish=lambda spec, at: check_template(spec.selector, spec.template, at))


class ReplicaSet(Body):
    spec: ReplicaSetFields

    def to_spec(self) -> GroupSpec:
        spec = self.spec
        return GroupSpec(
            template=spec.template,
            selector=spec.selector,
            size=Resize(desired=spec.replicas),
            min_ready_seconds=spec.min_ready_seconds,
        )

    @classmethod
    def from_spec(cls, spec: GroupSpec) -> Self:
        assert spec.selector
        assert spec.template
        return cls(
            ReplicaSetFields(
                replicas=spec.size.desired,
                selector=spec.selector,
                template=spec.template,
                min_ready_seconds=spec.min_ready_seconds,
            )
        )
