"""Converts AWS parameters to documents to apply, validated by the manifest reader.

Parameters that a spec has no field for are stored in annotations, and returned by Describe calls.
"""

import json
import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tidelog.services.gateway.aws.errors import ValidationError
from tidelog.services.gateway.aws.parameters import Parameters
from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.dialects.templates.resource import lower_camel
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.base import Labels, Resource
from tidelog.shared.model.common.arns import AWS_NAME, AWS_UNUSED, local_name
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.kinds import OWN
from tidelog.shared.model.log.codec import UNREADABLE

P = TypeVar("P", bound=Parameters)

_FILE = "request"
_WORDS = {
    ", nor in these files": "",
    "; or use --force": "",
    "--min or --max": "MinSize or MaxSize",
    "--metric-value and --breach-threshold": "MetricValue and BreachThreshold",
}
"""Replacements for the parts of error messages that mention files or Tidelog's CLI."""


def aws_name(resource: Resource) -> str:
    name = resource.annotations.get(AWS_NAME, resource.name)
    return name if local_name(name) == resource.name else resource.name


def as_document(resource: Resource) -> Document:
    ref = resource.ref
    return Document(
        ref.kind, ref.namespace, ref.name, resource.spec, resource.labels, resource.annotations
    )


def fields_of(resource: Resource | None) -> Data:
    """The resource's spec, in a manifest's field names."""
    fields: Data = to_manifest(as_document(resource))["spec"] if resource else {}
    return fields


def as_fields(parameters: Any) -> Any:
    """A manifest's field names are AWS's parameter names, with a lower-case first letter."""
    if isinstance(parameters, dict):
        return {lower_camel(name): as_fields(part) for name, part in parameters.items()}
    return list(map(as_fields, parameters)) if isinstance(parameters, list | tuple) else parameters


def build_document(
    old: Resource | None, kind: str, namespace: str, name: str, fields: Data
) -> Document:
    """Merge `fields` into the old spec, and validate it. None resets a field to its default."""
    metadata = {"name": local_name(name), "namespace": namespace}
    spec = fields_of(old) | fields
    manifest = {"apiVersion": OWN, "kind": kind, "metadata": metadata, "spec": spec}
    file = ManifestFile(_FILE, json.dumps(manifest).encode())
    read = read_manifests([file], namespace=None, settings=SettingsSpec())
    if read.errors:
        errors = (error.removeprefix(f"{_FILE}:1: ").partition(": ") for error in read.errors)
        raise ValidationError(
            " ".join(as_aws_message(field, message) for field, _, message in errors)
        )
    if old:
        return replace(as_document(old), spec=read.documents[0].spec)
    return replace(
        read.documents[0], annotations={} if name == metadata["name"] else {AWS_NAME: name}
    )


def as_aws_message(field: str, message: str) -> str:
    """Reword an error about a manifest's field as one about the AWS parameter."""
    path = re.sub(r"(?:^|\.)[a-z]", lambda start: start[0].upper(), field).removeprefix("Spec")
    for own, theirs in _WORDS.items():
        message = message.replace(own, theirs)
    if not message.endswith((".", "?")):
        message += "."
    if path:
        return f"{path.lstrip('.')}: {message}"
    return f"It {message}" if field == "spec" else message


def with_json_annotation(document: Document, annotation: str, data: Data) -> Document:
    others = {key: value for key, value in document.annotations.items() if key != annotation}
    own = {annotation: json.dumps(data, ensure_ascii=False)} if data else {}
    return replace(document, annotations=others | own)


def read_json_annotation(annotations: Labels, annotation: str, kind: type[P]) -> P:
    """Users can edit annotations, so one that cannot be parsed counts as empty."""
    with suppress(KeyError, *UNREADABLE):
        return msgspec.json.decode(annotations[annotation], type=kind)
    return kind()


def unused(resource: Resource | None, kind: type[Parameters]) -> Data:
    found: Data = msgspec.to_builtins(
        read_json_annotation(resource.annotations if resource else {}, AWS_UNUSED, kind)
    )
    return found
