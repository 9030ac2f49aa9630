"""Deployments and Rollouts."""

from collections.abc import Iterator

from msgspec.structs import replace

from tidelog.services.registry.kinds.base import UpdateEffects
from tidelog.services.registry.kinds.root_service import root_service_errors, with_root_service
from tidelog.services.registry.kinds.workload import WorkloadRules, selector_errors
from tidelog.services.registry.pinning import with_changed_values
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.analysis.run import TemplateRef
from tidelog.shared.model.base import Target
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.document import Document
from tidelog.shared.model.events.registry import Updated
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.network.service import ServiceSpec
from tidelog.shared.model.workloads.deployment import RESTARTED_AT, Deployment, DeploymentSpec
from tidelog.shared.model.workloads.group import STICKY
from tidelog.shared.model.workloads.strategies import Canary
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import RolloutState


class DeploymentRules(WorkloadRules[Deployment, DeploymentSpec]):
    def pod_template(self, spec: DeploymentSpec) -> PodTemplate:
        return spec.template

    def keep_live_fields(self, old: Deployment, spec: DeploymentSpec) -> DeploymentSpec:
        """An apply undoes neither `rollout pause` nor `rollout restart`."""
        if spec.paused is None and old.spec.paused_by_command:
            spec = replace(spec, paused=True, paused_by_command=True)
        if spec.restart_at is None:
            spec = replace(spec, restart_at=old.spec.restart_at)
        return replace(spec, template=keep_restarted_at(old.spec.template, spec.template))

    def resolve_references(
        self, plan: Plan, document: Document, spec: DeploymentSpec
    ) -> DeploymentSpec:
        return with_root_service(plan, document, _with_referenced_template(plan, document, spec))

    def immutable_field_errors(self, old: Deployment, spec: DeploymentSpec) -> Iterator[Finding]:
        return selector_errors(old, old.spec.selector, spec.selector)

    def errors(self, plan: Plan, document: Document, spec: DeploymentSpec) -> Iterator[Finding]:
        yield from super().errors(plan, document, spec)
        if spec.workload_ref and not plan.has(document.namespace, spec.workload_ref.target):
            yield "spec.workloadRef", plan.not_found(document.namespace, spec.workload_ref.target)
            return
        yield from _workload_ref_errors(plan, document, spec)
        yield from root_service_errors(plan, document, spec)
        yield from _service_errors(plan, document, spec)

    def warnings(self, plan: Plan, document: Document, spec: DeploymentSpec) -> Iterator[Finding]:
        yield from super().warnings(plan, document, spec)
        for field, name in _service_fields(spec):
            if not plan.has(document.namespace, Target("Service", name)):
                problem = plan.not_found(document.namespace, Target("Service", name))
                yield field, f"{problem}. Until there is, no new version gets traffic"
        for ref in _analysis_templates(spec):
            namespace = "" if ref.cluster_scope else document.namespace
            if not plan.has(namespace, target := Target(ref.kind, ref.template_name)):
                yield "spec.strategy", f"there is no {target}. Until there is, a release is aborted"
        if spec.declares_lone_writer and spec.asks_for_overlap:
            remedy = "Remove it" if document.kind == "Deployment" else "Use a Deployment"
            risk = "runs the old pod beside the new one, on the same data, which can corrupt it"
            yield "spec.strategy", f"{risk}. {remedy} to have the old pod stop first"
        if STICKY in document.annotations and not spec.split_services:
            yield (
                "metadata.annotations",
                f"{STICKY} has no effect here. It needs a Rollout's canary with trafficRouting",
            )
        strategy = spec.strategy
        if isinstance(strategy, Canary) and strategy.analysis:
            first, steps = strategy.analysis.starting_step or 0, len(strategy.steps)
            if first > steps:
                steps_text = count(steps, "step")
                yield (
                    "spec.strategy.canary.analysis.startingStep",
                    f"{first} is past the last of {steps_text}, so the analysis never runs",
                )

    def update_effects(
        self, plan: Plan, old: Deployment, spec: DeploymentSpec, command: Apply
    ) -> UpdateEffects:
        resized = super().update_effects(plan, old, spec, command)
        # A Rollout that has its own document in this apply gets the template from there.
        updates = update_referring_rollouts(plan.world, old, spec.template, command.who)
        updates = [each for each in updates if not plan.has_document_for(each.resource)]
        return UpdateEffects(
            [*resized.events, *updates], [*resized.notes, *_why_no_rollout(plan, old, spec)]
        )


def _with_referenced_template(
    plan: Plan, document: Document, spec: DeploymentSpec
) -> DeploymentSpec:
    """A workloadRef supplies the template, and the selector if the Rollout has none."""
    if not spec.workload_ref:
        return spec
    source = next(plan.specs(document.namespace, spec.workload_ref.target), None)
    if not isinstance(source, DeploymentSpec):
        return spec
    selector = source.selector if spec.selector == Selector() else spec.selector
    template = source.template
    if not any(each.spec is source for each in plan.documents):
        template = with_changed_values(plan, document.namespace, template)
    return replace(spec, template=template, selector=selector)


def keep_restarted_at(old: PodTemplate, new: PodTemplate) -> PodTemplate:
    restarted = old.metadata.annotations.get(RESTARTED_AT)
    if restarted and RESTARTED_AT not in new.metadata.annotations:
        return with_restarted_at(new, restarted)
    return new


def with_restarted_at(template: PodTemplate, time: str) -> PodTemplate:
    annotations = template.metadata.annotations | {RESTARTED_AT: time}
    return replace(template, metadata=replace(template.metadata, annotations=annotations))


def update_referring_rollouts(
    world: World, source: Deployment, template: PodTemplate, who: str
) -> list[Updated]:
    """Give a Deployment's new template to the Rollouts whose workloadRef names it."""
    return [
        Updated(replace(each.spec, template=template), ("template",), resource=each.ref, cause=who)
        for each in world.referrers(Deployment, source)
        if each.spec.template != template
    ]


def _workload_ref_errors(plan: Plan, document: Document, spec: DeploymentSpec) -> Iterator[Finding]:
    """A Rollout's selector must match the template that it refers to, whichever is applied."""
    labels = spec.template.metadata.labels
    if not spec.selector.matches(labels):
        yield "spec.selector", "does not match the labels of the workloadRef's template"
    if old := plan.existing(document):
        for rollout in plan.world.referrers(Deployment, old):
            if not rollout.spec.selector.matches(labels):
                yield (
                    "spec.template.metadata.labels",
                    f"{rollout.ref} uses this template, and selects {rollout.spec.selector}",
                )


def _service_errors(plan: Plan, document: Document, spec: DeploymentSpec) -> Iterator[Finding]:
    for field, name in _service_fields(spec):
        if other := next(_other_rollouts_using(plan, document, name), None):
            yield field, f"Rollout/{other} names Service/{name} too. Give each Rollout its own"
        service = next(plan.specs(document.namespace, Target("Service", name)), None)
        wanted = service.selector if isinstance(service, ServiceSpec) else {}
        pod_labels = (spec.template.metadata.labels | role.labels for role in spec.strategy.roles)
        if not any(wanted.items() <= labels.items() for labels in pod_labels):
            yield field, f"Service/{name} selects {Selector(wanted)}, which these pods do not have"


def _analysis_templates(spec: DeploymentSpec) -> list[TemplateRef]:
    strategy = spec.strategy
    requests = [step.analysis for step in strategy.all_steps]
    if isinstance(strategy, Canary):
        requests.append(strategy.analysis)
    return list(dict.fromkeys(ref for each in requests if each for ref in each.templates))


def _service_fields(spec: DeploymentSpec) -> Iterator[tuple[str, str]]:
    block = "blueGreen" if "activeService" in spec.strategy.services else "canary"
    for field, name in spec.strategy.services.items():
        inside = "trafficRouting." if field == "rootService" else ""
        yield f"spec.strategy.{block}.{inside}{field}", name


def _other_rollouts_using(plan: Plan, document: Document, service: str) -> Iterator[str]:
    for name in sorted(set(plan.names(document.namespace, "Rollout")) - {document.name}):
        spec = next(plan.specs(document.namespace, Target("Rollout", name)))
        if isinstance(spec, DeploymentSpec) and service in spec.strategy.services.values():
            yield name


def _why_no_rollout(plan: Plan, old: Deployment, spec: DeploymentSpec) -> Iterator[str]:
    """Tell the user when an apply will not start the rollout that they may expect."""
    if spec.paused_by_command:
        yield "it stays paused until `rollout resume`"
    elif (
        spec.plan_hash == old.spec.plan_hash
        and RolloutState(plan.world, old, plan.now).stays_aborted
    ):
        yield f"revision {old.revision} stays aborted until `rollout retry`, or a new template"
