"""The values of an analysis's args: defaults, overrides, pod template hashes and fieldRefs."""

import re

from tidelog.shared.model.analysis.run import (
    AnalysisRequest,
    AnalysisRunSpec,
    AnalysisTemplateSpec,
    Argument,
)
from tidelog.shared.model.base import Resource
from tidelog.shared.model.document import Document

_PATH_STEP = re.compile(r"""\[['"]([^'"]*)['"]\]|([^.\[\]]+)""")


def merge_arguments(
    request: AnalysisRequest, templates: list[AnalysisTemplateSpec]
) -> list[Argument]:
    """The templates' defaults, overridden by the Rollout's args."""
    merged: dict[str, Argument] = {}
    for argument in (argument for template in templates for argument in template.args):
        first = merged.setdefault(argument.name, argument)
        if not first.is_given:
            merged[argument.name] = argument
        elif argument.is_given and argument != first:
            raise ValueError(f"two templates disagree on the argument {argument.name}. Change one")
    return list((merged | {given.name: given for given in request.args if given.is_given}).values())


def argument_value(argument: Argument, rollout: Resource, spec: AnalysisRunSpec) -> str:
    source = argument.value_from
    if source and source.field_ref:
        return _field_ref_value(rollout, spec, source.field_ref.field_path)
    if source:
        return spec.stable if source.pod_template_hash_value == "Stable" else spec.latest
    if argument.value is None:
        raise ValueError(
            f"the argument {argument.name} has no value. Give it in the Rollout's args"
        )
    return argument.value


def _field_ref_value(rollout: Resource, spec: AnalysisRunSpec, path: str) -> str:
    # Slow to import, and only a fieldRef needs it.
    from tidelog.shared.manifests.kinds.table import to_manifest  # noqa: PLC0415

    ref = rollout.ref
    found = to_manifest(
        Document(
            ref.kind, ref.namespace, ref.name, rollout.spec, rollout.labels, rollout.annotations
        )
    )
    found["metadata"]["uid"] = ref.uid
    found["status"] = {"currentPodHash": spec.latest, "stableRS": spec.stable}
    value: object = found
    for quoted, plain in _PATH_STEP.findall(path):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(quoted or plain) if isinstance(value, dict) else None
    if not isinstance(value, str | int | float):
        raise ValueError(f"{ref} has no value at the fieldPath {path}")  # noqa: TRY004
    return str(value).lower() if isinstance(value, bool) else str(value)
