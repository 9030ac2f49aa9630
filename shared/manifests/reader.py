"""Reads Kubernetes-style manifests into the Documents that an apply sends."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import asdict, replace

from tidelog.shared.manifests.diagnostics import Place, Report, TemplateNode
from tidelog.shared.manifests.header import read_kind
from tidelog.shared.manifests.kinds.table import BODIES, manifest_of
from tidelog.shared.manifests.lists import read_list
from tidelog.shared.manifests.metadata import (
    Metadata,
    dns_label,
    dns_name,
    tidelog_name,
    with_generated_name,
)
from tidelog.shared.manifests.struct_reader import read_struct
from tidelog.shared.manifests.values import AlreadyReported, list_of, read
from tidelog.shared.model.config.stack import Member, StackSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.kinds import KINDS, OWN, Kind
from tidelog.shared.model.log.answers import Remark

_KEDA_KINDS = {"ScaledObject", "TriggerAuthentication", "ClusterTriggerAuthentication"}
_LISTS = {"List", *(f"{kind}List" for kind in BODIES)}


@dataclass
class Manifests(Report):
    """The resources that the files hold. If there is any error, none may be applied."""

    documents: list[Document] = field(default_factory=list)
    secrets: dict[int, dict[str, bytes]] = field(default_factory=dict, repr=False)
    """Each Secret's values, by its index among the documents."""
    places: list[Place] = field(default_factory=list, repr=False)
    """Where each document starts."""

    def locate(self, remark: Remark) -> str:
        """The server's error or warning about a document, with its file, line and field."""
        if remark.document is None:
            return remark.message
        at = self.places[remark.document]
        for index, name in re.findall(r"\[([0-9]+)\]|([^.\[\]]+)", remark.field):
            at = at[name or int(index)]
        return at.format_message(remark.message)


class ManifestReader:
    """Collects the resources of one apply in `result`, and reports any that is given twice."""

    def __init__(self, namespace: str | None, default: str | None = None) -> None:
        self.result = Manifests()
        self.keda: list[Place] = []
        """KEDA's resources. They refer to each other, so they are translated together."""
        self._namespace = namespace
        self.default_namespace = namespace or default or "default"
        self._seen: dict[object, Place] = {}
        self._contents: dict[object, tuple[Document, dict[str, bytes] | None]] = {}

    def read_document(self, at: Place) -> None:
        """Read one YAML document: a resource, or a list of them."""
        with suppress(AlreadyReported):
            read(at, self._read_resources)

    def read_generated(self, kind: str, at: Place) -> Document | None:
        """Read a manifest that a dialect made. It needs no `apiVersion` or `kind`."""
        with suppress(AlreadyReported):
            return read(at, partial(self._read_resource, KINDS[kind]))
        return None

    def add_stack(self, name: str, namespace: str, spec: StackSpec, at: Place) -> None:
        at = Place(self.result, at.file, TemplateNode(None, at.node.line))
        if (first := self._seen.setdefault(("Stack", name), at)) is not at:
            at.error(f"the stack {name} is also at {first.line}. Apply each with its own --stack")
        self.result.places.append(at)
        self.result.documents.append(Document("Stack", namespace, name, spec))

    def add_stack_of_all(self, name: str, start: Place) -> None:
        """Make a stack of all that was read, as `--stack` does for plain manifests.

        Resources with no namespace are shared, so they are left out: deleting the stack must not
        delete them.
        """
        documents, places = self.result.documents, self.result.places
        inside = [(each, at) for each, at in zip(documents, places, strict=True) if each.namespace]
        namespace = inside[0][0].namespace if inside else self.default_namespace
        for document, at in inside:
            if document.namespace != namespace:
                at["metadata"]["namespace"].error(
                    f"is {document.namespace}, but the stack is in {namespace}. Apply it by itself"
                )
        members = tuple(stack_member(document, retained=False) for document, _ in inside)
        self.add_stack(name, namespace, StackSpec(resources=members), start)

    def _read_resources(self, at: Place) -> None:
        value = at.node.value
        if isinstance(value, list):
            list_of(self._read_resources)(at)
        elif not isinstance(value, dict):
            at.error("this is not a resource. Write apiVersion, kind, metadata and spec")
        elif at["kind"].text in _LISTS or ("items" in value and not at["kind"].given):
            read_list(at, self._read_resources)
        elif at["kind"].text in _KEDA_KINDS and at["apiVersion"].text == "keda.sh/v1alpha1":
            self.keda.append(at)
        elif kind := read_kind(at):
            self._read_resource(kind, at)

    def _read_resource(self, kind: Kind, at: Place) -> Document | None:
        metadata = None
        with suppress(AlreadyReported):
            metadata = read(at["metadata"], partial(self._read_metadata, kind))
        body = read_struct(manifest_of(kind.name).body, at)
        if metadata is None:
            return None
        spec = body.to_spec()
        target = spec.name_scope
        name = at["metadata"]["name"]
        document = Document(kind=kind.name, spec=spec, **asdict(metadata))
        values = body.secret_values()
        key = (kind.name, metadata.namespace, metadata.name, target)
        if (first := self._seen.setdefault(key, name)) is not name:
            repeated = f"{kind.name}/{metadata.name} is also at {first.line}"
            if self._contents[key] == (document, values):
                name.warn(f"{repeated}, and the same, so is applied once")
            else:
                name.error(f"{repeated}. Remove or rename one")
            return None
        self._contents[key] = (document, values)
        if values is not None:
            self.result.secrets[len(self.result.documents)] = values
        self.result.places.append(at)
        self.result.documents.append(document)
        return document

    def _read_metadata(self, kind: Kind, at: Place) -> Metadata:
        if not at.given:
            raise ValueError("is required. Add it, with a name")
        at = with_generated_name(at)
        metadata = read_struct(Metadata, at)
        if at["name"].given:
            usual = tidelog_name if kind.api_version == OWN else dns_name
            read(at["name"], manifest_of(kind.name).read_name or usual)
        if not kind.namespaced:
            return replace(metadata, namespace="")
        if metadata.namespace and at["namespace"].given:
            read(at["namespace"], dns_label)
            if self._namespace and self._namespace != metadata.namespace:
                at["namespace"].error(
                    f"is {metadata.namespace}, but -n says {self._namespace}. Drop one of them"
                )
        return replace(metadata, namespace=metadata.namespace or self.default_namespace)


def stack_member(document: Document, *, retained: bool) -> Member:
    return Member(document.kind, document.name, document.spec.name_scope, retained)
