"""From parameters to the documents of an apply, by way of the reader that checks manifests.

What a spec has no place for is kept in annotations, and given back.
"""

import json
import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tidelog.services.gateway.aws.errors import Invalid
from tidelog.services.gateway.aws.parameters import Parameters
from tidelog.services.gateway.aws.protocols import Data
from tidelog.shared.dialects.reader import ManifestFile, read_manifests
from tidelog.shared.dialects.resource import lower_camel
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.base import Labels, Resource
from tidelog.shared.model.common.arns import AWS_NAME, AWS_UNUSED, local_name
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.kinds import OWN
from tidelog.shared.model.log.codec import UNREADABLE
from tidelog.shared.model.log.inputs import Document

P = TypeVar("P", bound=Parameters)

_FILE = "request"
_WORDS = {
    ", nor in these files": "",
    "; or use --force": "",
    "--min or --max": "MinSize or MaxSize",
    "--metric-value and --breach-threshold": "MetricValue and BreachThreshold",
}
"""Where a refusal speaks of files or of Tidelog's CLI."""


def aws_name(resource: Resource) -> str:
    name = resource.annotations.get(AWS_NAME, resource.name)
    return name if local_name(name) == resource.name else resource.name


def as_document(resource: Resource) -> Document:
    ref = resource.ref
    return Document(
        ref.kind, ref.namespace, ref.name, resource.spec, resource.labels, resource.annotations
    )


def fields_of(resource: Resource | None) -> Data:
    """Its spec, as a manifest has it."""
    fields: Data = to_manifest(as_document(resource))["spec"] if resource else {}
    return fields


def as_fields(parameters: Any) -> Any:
    """A manifest's names are AWS's, with a small first letter."""
    if isinstance(parameters, dict):
        return {lower_camel(name): as_fields(part) for name, part in parameters.items()}
    return list(map(as_fields, parameters)) if isinstance(parameters, list | tuple) else parameters


def revised(old: Resource | None, kind: str, namespace: str, name: str, fields: Data) -> Document:
    """A field that is None gets its default, and one that is not named stays as it is."""
    metadata = {"name": local_name(name), "namespace": namespace}
    spec = fields_of(old) | fields
    manifest = {"apiVersion": OWN, "kind": kind, "metadata": metadata, "spec": spec}
    file = ManifestFile(_FILE, json.dumps(manifest).encode())
    read = read_manifests([file], namespace=None, settings=SettingsSpec())
    if read.errors:
        errors = (error.removeprefix(f"{_FILE}:1: ").partition(": ") for error in read.errors)
        raise Invalid(" ".join(in_aws_words(field, message) for field, _, message in errors))
    if old:
        return replace(as_document(old), spec=read.documents[0].spec)
    return replace(
        read.documents[0], annotations={} if name == metadata["name"] else {AWS_NAME: name}
    )


def in_aws_words(field: str, message: str) -> str:
    """A remark about a manifest's field, as one about a parameter."""
    path = re.sub(r"(?:^|\.)[a-z]", lambda start: start[0].upper(), field).removeprefix("Spec")
    for own, theirs in _WORDS.items():
        message = message.replace(own, theirs)
    message += "" if message.endswith((".", "?")) else "."
    if path:
        return f"{path.lstrip('.')}: {message}"
    return f"It {message}" if field == "spec" else message


def keeping(document: Document, annotation: str, kept: Data) -> Document:
    others = {key: value for key, value in document.annotations.items() if key != annotation}
    own = {annotation: json.dumps(kept, ensure_ascii=False)} if kept else {}
    return replace(document, annotations=others | own)


def kept(annotations: Labels, annotation: str, kind: type[P]) -> P:
    """Anyone can write an annotation, so one that cannot be read counts as empty."""
    with suppress(KeyError, *UNREADABLE):
        return msgspec.json.decode(annotations[annotation], type=kind)
    return kind()


def unused(resource: Resource | None, kind: type[Parameters]) -> Data:
    found: Data = msgspec.to_builtins(
        kept(resource.annotations if resource else {}, AWS_UNUSED, kind)
    )
    return found
