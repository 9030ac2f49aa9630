"""What an apply adds to the spec of a Deployment or a Rollout, and what it checks."""

from collections.abc import Iterator

from msgspec.structs import replace

from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.analysis.run import TemplateRef
from tidelog.shared.model.base import Instant, Target
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.events.registry import Updated
from tidelog.shared.model.log.inputs import Document
from tidelog.shared.model.network.service import ServiceSpec
from tidelog.shared.model.workloads.deployment import RESTARTED_AT, Deployment, DeploymentSpec
from tidelog.shared.model.workloads.strategies import Canary
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import Family


def complete(world: World, documents: tuple[Document, ...], now: Instant) -> tuple[Document, ...]:
    """Add what a file does not say: a pause or a restart by command, and a borrowed template."""
    kept = tuple(_keep_commands(world, document) for document in documents)
    plan = Plan(world, kept, now)
    return tuple(_borrow_template(plan, document) for document in kept)


def _keep_commands(world: World, document: Document) -> Document:
    spec = document.spec
    old = world.find(Deployment, document.namespace, Target(document.kind, document.name))
    if old is None or not isinstance(spec, DeploymentSpec):
        return document
    if spec.paused is None and old.spec.paused_by_command:
        spec = replace(spec, paused=True, paused_by_command=True)
    if spec.restart_at is None:
        spec = replace(spec, restart_at=old.spec.restart_at)
    restarted = old.spec.template.metadata.annotations.get(RESTARTED_AT)
    if restarted and RESTARTED_AT not in spec.template.metadata.annotations:
        spec = replace(spec, template=restarted_at(spec.template, restarted))
    return replace(document, spec=spec)


def restarted_at(template: PodTemplate, time: str) -> PodTemplate:
    annotations = template.metadata.annotations | {RESTARTED_AT: time}
    return replace(template, metadata=replace(template.metadata, annotations=annotations))


def _borrow_template(plan: Plan, document: Document) -> Document:
    spec = document.spec
    if not (isinstance(spec, DeploymentSpec) and spec.workload_ref):
        return document
    source = next(plan.specs(document.namespace, spec.workload_ref.target), None)
    if not isinstance(source, DeploymentSpec):
        return document
    selector = source.selector if spec.selector == Selector() else spec.selector
    return replace(document, spec=replace(spec, template=source.template, selector=selector))


def pass_on(world: World, source: Deployment, template: PodTemplate, who: str) -> list[Updated]:
    """A new template goes on to the Rollouts whose workloadRef names its Deployment."""
    return [
        Updated(replace(each.spec, template=template), ("template",), resource=each.ref, cause=who)
        for each in world.users(Deployment, source)
        if each.spec.template != template
    ]


def followers(plan: Plan, old: Deployment, spec: DeploymentSpec, who: str) -> list[Updated]:
    """The same in an apply, less the Rollouts that have a document of their own in it."""
    passed = pass_on(plan.world, old, spec.template, who)
    return [each for each in passed if not plan.gives(each.resource)]


def errors(plan: Plan, document: Document, spec: DeploymentSpec) -> Iterator[Finding]:
    world, namespace, labels = plan.world, document.namespace, spec.template.metadata.labels
    if spec.workload_ref and not plan.has(namespace, spec.workload_ref.target):
        yield "spec.workloadRef", plan.absence(namespace, spec.workload_ref.target)
        return
    if not spec.selector.matches(labels):
        yield "spec.selector", "does not match the labels of the workloadRef's template"
    if old := plan.existing(document):
        for rollout in world.users(Deployment, old):
            if not rollout.spec.selector.matches(labels):
                yield (
                    "spec.template.metadata.labels",
                    f"{rollout.ref} uses this template, and selects {rollout.spec.selector}",
                )
    for field, name in _service_fields(spec):
        if other := next(_rivals(plan, document, name), None):
            yield field, f"Rollout/{other} names Service/{name} too. Give each Rollout its own"
        service = next(plan.specs(namespace, Target("Service", name)), None)
        wanted = service.selector if isinstance(service, ServiceSpec) else {}
        carried = (labels | role.labels for role in spec.strategy.roles)
        if not any(wanted.items() <= c.items() for c in carried):
            yield field, f"Service/{name} selects {Selector(wanted)}, which these pods do not have"


def warnings(plan: Plan, document: Document, spec: DeploymentSpec) -> Iterator[Finding]:
    for field, name in _service_fields(spec):
        if not plan.has(document.namespace, Target("Service", name)):
            absent = plan.absence(document.namespace, Target("Service", name))
            yield field, f"{absent}. Until there is, no new version gets traffic"
    for ref in _analysis_templates(spec):
        namespace = "" if ref.cluster_scope else document.namespace
        if not plan.has(namespace, target := Target(ref.kind, ref.template_name)):
            yield "spec.strategy", f"there is no {target}. Until there is, a release is aborted"
    strategy = spec.strategy
    if isinstance(strategy, Canary) and strategy.analysis:
        first, steps = strategy.analysis.starting_step or 0, len(strategy.steps)
        if first > steps:
            yield (
                "spec.strategy.canary.analysis.startingStep",
                f"{first} is past the last of {count(steps, 'step')}, so the analysis never runs",
            )


def _analysis_templates(spec: DeploymentSpec) -> list[TemplateRef]:
    strategy = spec.strategy
    requests = [step.analysis for step in strategy.all_steps]
    requests.append(strategy.analysis if isinstance(strategy, Canary) else None)
    return list(dict.fromkeys(ref for each in requests if each for ref in each.templates))


def _service_fields(spec: DeploymentSpec) -> Iterator[tuple[str, str]]:
    block = "blueGreen" if "activeService" in spec.strategy.services else "canary"
    for field, name in spec.strategy.services.items():
        yield f"spec.strategy.{block}.{field}", name


def _rivals(plan: Plan, document: Document, service: str) -> Iterator[str]:
    """The other Rollouts that would name a Service."""
    for name in sorted(set(plan.names(document.namespace, "Rollout")) - {document.name}):
        spec = next(plan.specs(document.namespace, Target("Rollout", name)))
        if isinstance(spec, DeploymentSpec) and service in spec.strategy.services.values():
            yield name


def remark(plan: Plan, old: Deployment, spec: DeploymentSpec) -> str:
    """What an apply has to say, lest it be taken to have started a rollout."""
    if spec.paused_by_command:
        return "it stays paused until `rollout resume`"
    if spec.course == old.spec.course and Family(plan.world, old, plan.now).stays_aborted:
        return f"revision {old.revision} stays aborted until `rollout retry`, or a new template"
    return ""
