"""Which workloads are pinned, and what their revisions still need."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from tidelog.shared.model.base import Resource, Spec
from tidelog.shared.model.compute.pins import PIN, Pins, is_exact_image
from tidelog.shared.model.compute.pod_template import Container, PodTemplate
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.workloads.cron_job import CronJobSpec
from tidelog.shared.model.workloads.deployment import DeploymentSpec
from tidelog.shared.model.workloads.job import JobSpec
from tidelog.shared.model.workloads.stateful_set import StatefulSetSpec
from tidelog.shared.model.world import World

S = TypeVar("S", bound=Spec)


def own_template(spec: Spec) -> PodTemplate | None:
    """The template that can be pinned. A Rollout with a workloadRef has its Deployment's."""
    if isinstance(spec, CronJobSpec):
        return spec.job_template.spec.template
    if isinstance(spec, DeploymentSpec):
        return None if spec.workload_ref else spec.template
    return spec.template if isinstance(spec, JobSpec | StatefulSetSpec) else None


def with_pins(spec: S, pins: Pins | None) -> S:
    """`spec` has an `own_template`."""
    template = own_template(spec)
    assert template
    return with_template(spec, replace(template, pins=pins))


def with_template(spec: S, template: PodTemplate) -> S:
    if isinstance(spec, CronJobSpec):
        job = replace(spec.job_template.spec, template=template)
        return replace(spec, job_template=replace(spec.job_template, spec=job))
    return replace(spec, template=template)


def asks_for_pins(world: World, document: Document) -> bool:
    """Whether it has the annotation, or will keep one that `annotate` has set."""
    if own_template(document.spec) is None:
        return False
    live = world.named(Resource, document.kind, document.namespace, document.name)
    by_hand = (each.annotations[PIN] for each in live if PIN in each.keys_by_hand)
    return document.annotations.get(PIN, next(by_hand, "")) == "true"


def pinned(document: Document) -> Document:
    """A workload with the annotation. Any other document stays as it is."""
    if own_template(document.spec) is None:
        return document
    return replace(document, annotations=document.annotations | {PIN: "true"})


def with_images(template: PodTemplate, images: Mapping[str, str]) -> PodTemplate:
    """`images` are by the container's name, or `*` for all."""

    def changed(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(
            replace(each, image=images.get(each.name) or images.get("*", each.image))
            for each in containers
        )

    pod = template.spec
    pod = replace(
        pod, containers=changed(pod.containers), init_containers=changed(pod.init_containers)
    )
    return replace(template, spec=pod)


def tagged_containers(template: PodTemplate) -> list[Container]:
    """The containers whose images are named by a tag, which can be pushed again."""
    containers = template.spec.all_containers
    return [each for each in containers if each.image and not is_exact_image(each.image)]


def image_pins(template: PodTemplate, known: Mapping[str, str]) -> dict[str, str]:
    """The entries of `known` for the tags that a template has."""
    tags = sorted({each.image for each in tagged_containers(template)})
    return {tag: known[tag] for tag in tags if tag in known}


def secret_references_in_use(world: World) -> set[str]:
    """The vault's entries that a Secret, a revision, a pod or a Release has."""
    references = set()
    for found in _find(world.resources.values()):
        if isinstance(found, SecretSpec):
            references.add(found.reference)
        elif found.pins:
            references.update(each.secret_reference for each in found.pins.config)
    return references - {""}


def pinned_images_in_use(world: World) -> set[str]:
    """The images that a revision, a pod or a Release has pinned."""
    templates = (each for each in _find(world.resources.values()) if isinstance(each, PodTemplate))
    return {image for each in templates if each.pins for image in each.pins.images.values()}


def _find(values: Iterable[object]) -> Iterator[PodTemplate | SecretSpec]:
    """Search every field, so that no kind which keeps a template or a Secret can be forgotten."""
    for value in values:
        if isinstance(value, PodTemplate | SecretSpec):
            yield value
        elif isinstance(value, Struct):
            yield from _find(astuple(value))
        elif isinstance(value, tuple | list):
            yield from _find(value)
        elif isinstance(value, dict):
            yield from _find(value.values())
