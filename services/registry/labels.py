"""The `label` and `annotate` commands."""

from tidelog.shared.model.base import Labels, Resource
from tidelog.shared.model.common.selector import check_label
from tidelog.shared.model.compute.pins import PIN
from tidelog.shared.model.events.registry import Labelled
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Label
from tidelog.shared.model.network import ingress_annotations
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.workloads.group import check_annotation
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, done, subject


def label(world: World, command: Label) -> Decision:
    resource = subject(world, Resource, command.resource)
    try:
        for key, value in command.labels.items():
            check_label(key, value or "")
        for key, value in command.annotations.items():
            check_label(key)
            if value is not None:
                check_annotation(key, value)
            if isinstance(resource, Ingress):
                _check_ingress_annotation(key, value)
    except ValueError as error:
        raise Refused(str(error)) from None
    labels = _actual_changes(command.labels, resource.labels)
    annotations = _actual_changes(command.annotations, resource.annotations)
    if not labels and not annotations:
        return done(resource.ref, "unchanged", [])
    event = Labelled(labels, annotations, by_hand=True, resource=resource.ref, cause=command.who)
    note = "it takes effect when its file is next applied" if PIN in annotations else ""
    return done(resource.ref, "labeled" if labels else "annotated", [event], note)


def _check_ingress_annotation(key: str, value: str | None) -> None:
    if key in {ingress_annotations.USE_REGEX, ingress_annotations.REWRITE_TARGET}:
        raise ValueError(f"{key} changes what the paths mean. Edit the manifest, and apply it")
    try:
        if value is not None:
            ingress_annotations.check(key, value)
    except ValueError as error:
        raise ValueError(f"{key} {error}") from None


def _actual_changes(changes: dict[str, str | None], current: Labels) -> dict[str, str | None]:
    return {key: value for key, value in changes.items() if current.get(key) != value}
