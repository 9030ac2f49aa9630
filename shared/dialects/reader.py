"""Files to Documents."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from posixpath import normpath

from msgspec.structs import asdict, replace

from tidelog.shared.dialects.attachments import attached
from tidelog.shared.manifests.diagnostics import Borrowed, Enough, Place, Report
from tidelog.shared.manifests.kinds.configuration import Secret
from tidelog.shared.manifests.kinds.table import BODIES, read_kind
from tidelog.shared.manifests.lists import read_list
from tidelog.shared.manifests.metadata import Metadata, dns_label, dns_name, own_name
from tidelog.shared.manifests.struct_reader import read_struct
from tidelog.shared.manifests.syntax import Node, Unreadable, parse
from tidelog.shared.manifests.values import Reader, Reported, choice, list_of, read
from tidelog.shared.model.config.resources import SETTINGS_NAME, SettingsSpec
from tidelog.shared.model.config.stack import Member, StackSpec
from tidelog.shared.model.kinds import KINDS, OWN, Kind, known_by
from tidelog.shared.model.log.answers import Remark
from tidelog.shared.model.log.inputs import Document

_LISTS = {"List", *(f"{kind}List" for kind in BODIES)}
_NAME_READERS: dict[str, Reader[str]] = {"Namespace": dns_label, "Settings": choice(SETTINGS_NAME)}


@dataclass(frozen=True)
class ManifestFile:
    name: str
    data: bytes = field(repr=False)


@dataclass
class Manifests(Report):
    """What the files hold. With any error, none of it may be applied."""

    documents: list[Document] = field(default_factory=list)
    secrets: dict[int, dict[str, bytes]] = field(default_factory=dict, repr=False)
    """Each Secret's values, by its index among the documents."""
    places: list[Place] = field(default_factory=list, repr=False)
    """Where each document starts."""

    def locate(self, remark: Remark) -> str:
        """A remark about one of the documents, with its file, line and field."""
        if remark.document is None:
            return remark.message
        at = self.places[remark.document]
        for index, name in re.findall(r"\[([0-9]+)\]|([^.\[\]]+)", remark.field):
            at = at[name or int(index)]
        return at.say(remark.message)


def read_manifests(
    files: Iterable[ManifestFile],
    *,
    namespace: str | None,
    settings: SettingsSpec,
    stack: str | None = None,
    parameters: Mapping[str, str] | None = None,
    exports: Mapping[str, str] | None = None,
) -> Manifests:
    """Read the files of one apply. Whatever is wrong with them is in the result, never raised.

    Each template becomes a stack, with the `parameters` and the `exports` of other stacks. With no
    template among them, the manifests become one if `stack` names it.
    """
    reading = _Reading(namespace, settings, stack, parameters or {}, exports or {})
    with suppress(Enough):
        reading.read_files(files)
    # A field that all kinds share is looked at twice.
    reading.result.errors = list(dict.fromkeys(reading.result.errors))
    reading.result.warnings = list(dict.fromkeys(reading.result.warnings))
    return reading.result


def _is_template(at: Place) -> bool:
    if at["kind"].given or at[0]["kind"].given:
        return False
    # It builds on this package, and most applies never need it.
    from tidelog.shared.dialects.formats import is_template  # noqa: PLC0415

    return is_template(at)


def _member(document: Document, retained: bool) -> Member:
    return Member(document.kind, document.name, known_by(document.spec), retained)


class _Reading:
    def __init__(
        self,
        namespace: str | None,
        settings: SettingsSpec,
        stack: str | None,
        parameters: Mapping[str, str],
        exports: Mapping[str, str],
    ) -> None:
        self.result = Manifests()
        self._namespace = namespace
        self._settings = settings
        self._stack, self._parameters, self._exports = stack, parameters, exports
        self._templates: list[Place] = []
        self._files: dict[str, bytes] = {}
        self._seen: dict[object, Place] = {}

    def read_files(self, files: Iterable[ManifestFile]) -> None:
        for option, value, reader in (
            ("--namespace", self._namespace, dns_label),
            ("--stack", self._stack, own_name),
        ):
            try:
                if value:
                    reader(Place(self.result, "", Node(value, 1)))
            except ValueError as error:
                self.result.errors.append(f"{option}: {error}")
                return
        files = list(files)
        self._files = {normpath(file.name): file.data for file in files}
        others = attached(self._files, self._settings) if len(files) > 1 else set()
        starts = [self._read_file(file) for file in files if normpath(file.name) not in others]
        if self._templates:
            self._read_templates()
        elif self._parameters and not self.result.errors:
            self.result.errors.append(
                "-p is for a template's parameters, and no file is a template"
            )
        elif self._stack and self.result.documents:
            self._stack_manifests(self._stack, starts[0])
        if not starts:
            self.result.errors.append("there is nothing to apply. Give a file")
        elif not self.result.documents and not self.result.errors:
            for start in starts:
                start.error(f"there is nothing to apply. Add one of {', '.join(BODIES)}")

    def _read_file(self, file: ManifestFile) -> Place:
        name = file.name if file.name.isprintable() else repr(file.name)
        start = Place(self.result, name, Node(None, 1))
        try:
            nodes = parse(file.data, self._settings)
        except Unreadable as error:
            Place(self.result, name, Node(None, error.line)).error(str(error))
            return start
        if not nodes:
            start.error("the file is empty, so there is nothing to apply. Add a resource")
        for node in nodes:
            if _is_template(at := Place(self.result, name, node)):
                self._templates.append(at)
                continue
            with suppress(Reported):
                read(at, self._read_resources)
        return start

    def _read_templates(self) -> None:
        from tidelog.shared.dialects.formats import read_stacks  # noqa: PLC0415

        given = self._stack, self._parameters, self._exports, self._settings
        for stack in read_stacks(self._templates, *given, files=self._files):
            members = []
            for kind, at, retained in stack.manifests:
                count = len(self.result.documents)
                with suppress(Reported):
                    read(at, partial(self._read_resource, KINDS[kind]))
                members += [_member(each, retained) for each in self.result.documents[count:]]
            self._add_stack(stack.name, self._namespace or "default", stack.spec(members), stack.at)

    def _stack_manifests(self, name: str, start: Place) -> None:
        """What has no namespace is shared, so no stack may take it along."""
        documents, places = self.result.documents, self.result.places
        inside = [(each, at) for each, at in zip(documents, places, strict=True) if each.namespace]
        namespace = inside[0][0].namespace if inside else self._namespace or "default"
        for document, at in inside:
            if document.namespace != namespace:
                at["metadata"]["namespace"].error(
                    f"is {document.namespace}, but the stack is in {namespace}. Apply it by itself"
                )
        members = tuple(_member(document, retained=False) for document, _ in inside)
        self._add_stack(name, namespace, StackSpec(resources=members), start)

    def _add_stack(self, name: str, namespace: str, spec: StackSpec, at: Place) -> None:
        at = Place(self.result, at.file, Borrowed(None, at.node.line))
        if (first := self._seen.setdefault(("Stack", name), at)) is not at:
            at.error(f"the stack {name} is also at {first.line}. Apply each with its own --stack")
        self.result.places.append(at)
        self.result.documents.append(Document("Stack", namespace, name, spec))

    def _read_resources(self, at: Place) -> None:
        """One resource, or a list of them."""
        value = at.node.value
        if isinstance(value, list):
            list_of(self._read_resources)(at)
        elif not isinstance(value, dict):
            at.error("this is not a resource. Write apiVersion, kind, metadata and spec")
        elif at["kind"].text in _LISTS or ("items" in value and not at["kind"].given):
            read_list(at, self._read_resources)
        elif kind := read_kind(at):
            self._read_resource(kind, at)

    def _read_resource(self, kind: Kind, at: Place) -> None:
        metadata = None
        with suppress(Reported):
            metadata = read(at["metadata"], partial(self._read_metadata, kind))
        body = read_struct(BODIES[kind.name], at)
        if metadata is None:
            return
        spec = body.to_spec()
        target = known_by(spec)
        name = at["metadata"]["name"]
        first = self._seen.setdefault((kind.name, metadata.namespace, metadata.name, target), name)
        if first is not name:
            name.error(f"{kind.name}/{metadata.name} is also at {first.line}. Remove or rename one")
            return
        if isinstance(body, Secret):
            self.result.secrets[len(self.result.documents)] = body.values
        self.result.places.append(at)
        self.result.documents.append(Document(kind=kind.name, spec=spec, **asdict(metadata)))

    def _read_metadata(self, kind: Kind, at: Place) -> Metadata:
        if not at.given:
            raise ValueError("is required. Add it, with a name")
        metadata = read_struct(Metadata, at)
        if at["name"].given:
            usual = own_name if kind.api_version == OWN else dns_name
            read(at["name"], _NAME_READERS.get(kind.name, usual))
        if not kind.namespaced:
            return replace(metadata, namespace="")
        if metadata.namespace and at["namespace"].given:
            read(at["namespace"], dns_label)
            if self._namespace and self._namespace != metadata.namespace:
                at["namespace"].error(
                    f"is {metadata.namespace}, but -n says {self._namespace}. Drop one of them"
                )
        return replace(metadata, namespace=metadata.namespace or self._namespace or "default")
