"""Pinning: a workload's template takes in the configuration that it reads.

As that is part of the template, a changed value is a new revision, and going back restores the old
one. Rules have no I/O, so what a tag means is asked of the hosts before, by the gateway.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.compute.config_reads import config_reads
from tidelog.shared.model.compute.pins import PinnedConfig, Pins
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.document import Document
from tidelog.shared.model.events.registry import Updated
from tidelog.shared.model.log.answers import Result
from tidelog.shared.model.workloads.cron_job import FROM_CRON_JOB, CronJob
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.rules.pinning import (
    asks_for_pins,
    image_pins,
    own_template,
    with_pins,
    with_template,
)


def pin(plan: Plan, document: Document) -> Document:
    """Complete a workload's pins, if it asks for them. Those that it comes with stay."""
    template, old = own_template(document.spec), plan.existing(document)
    if template is None:
        return document
    if isinstance(old, Job):  # It runs once, with what it was created with.
        return replace(document, spec=with_pins(document.spec, old.spec.template.pins))
    if inherited := _pins_of_its_cron_job(plan, document, template):
        return replace(document, spec=with_pins(document.spec, inherited))
    if not asks_for_pins(plan.world, document):
        return document
    given = template.pins or Pins()
    live = own_template(old.spec) if old else None
    images = (live.pins.images if live and live.pins else {}) | given.images
    config = given.config or _current_config(plan, document.namespace, template)
    pins = Pins(config, image_pins(template, images))
    return replace(document, spec=with_pins(document.spec, pins))


def _pins_of_its_cron_job(plan: Plan, document: Document, template: PodTemplate) -> Pins | None:
    """A run by `create job --from` is like a scheduled one."""
    target = Target("CronJob", document.annotations.get(FROM_CRON_JOB, ""))
    cron_job = plan.world.find(CronJob, document.namespace, target)
    theirs = own_template(cron_job.spec) if cron_job and document.kind == "Job" else None
    return theirs.pins if theirs and theirs.spec == template.spec else None


def errors(plan: Plan, document: Document, field: str) -> Iterator[Finding]:
    """A revision cannot include values that do not exist yet."""
    template = own_template(document.spec)
    if not (template and template.pins) or isinstance(plan.existing(document), Job):
        return
    reads = config_reads(template.spec)
    for each in template.pins.config:
        is_empty = each == PinnedConfig(each.source) and not reads[each.source].optional
        if is_empty and not plan.has(document.namespace, each.source):
            problem = plan.not_found(document.namespace, each.source)
            yield field, f"{problem}. A pinned workload needs it first, or `optional: true`"


def repin_readers(plan: Plan, who: str) -> tuple[list[Updated], list[Result]]:
    """New revisions for pinned workloads outside an apply, if it changes values that they read."""
    events, results = [], []
    for workload, old in _pinned_outside(plan):
        new = with_changed_values(plan, workload.namespace, old)
        assert old.pins
        assert new.pins
        if sources := [str(each.source) for each in new.pins.config if each not in old.pins.config]:
            spec = with_template(workload.spec, new)
            field = "jobTemplate" if workload.kind == "CronJob" else "template"
            events.append(Updated(spec, (field,), resource=workload.ref, cause=who))
            note = f"it is pinned, and {' and '.join(sources)} changed"
            results.append(Result(workload.ref, "configured", note))
    return events, results


def with_changed_values(plan: Plan, namespace: str, template: PodTemplate) -> PodTemplate:
    """A live template, pinned to what the apply changes. The rest may be older, after an undo."""
    if template.pins is None:
        return template
    pairs = zip(template.pins.config, _current_config(plan, namespace, template), strict=True)
    config = tuple(new if _changes(plan, namespace, new.source) else old for old, new in pairs)
    return replace(template, pins=replace(template.pins, config=config))


def _changes(plan: Plan, namespace: str, source: Target) -> bool:
    live = plan.world.find(Resource, namespace, source)
    spec = next(plan.specs(namespace, source), None)
    return spec is not None and (live is None or live.spec != spec)


def _pinned_outside(plan: Plan) -> Iterator[tuple[Resource, PodTemplate]]:
    if not any(each.kind in {"ConfigMap", "Secret"} for each in plan.documents):
        return
    for kind in ("Deployment", "Rollout", "StatefulSet", "CronJob"):
        for each in plan.world.of_kind(Resource, kind):
            template, owner = own_template(each.spec), each
            if isinstance(each, Deployment) and (reference := each.spec.workload_ref):
                template = each.spec.template
                owner = plan.world.find(Resource, each.namespace, reference.target) or each
            if template and template.pins and plan.replaced.isdisjoint({each.uid, owner.uid}):
                yield each, template


def _current_config(plan: Plan, namespace: str, template: PodTemplate) -> tuple[PinnedConfig, ...]:
    return tuple(
        PinnedConfig.of(source, next(plan.specs(namespace, source), None), read.keys)
        for source, read in config_reads(template.spec).items()
    )
