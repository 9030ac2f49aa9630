"""Files to Documents."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import asdict, replace

from tidelog.shared.manifests.configuration import Secret
from tidelog.shared.manifests.kinds import BODIES, read_kind
from tidelog.shared.manifests.lists import read_list
from tidelog.shared.manifests.metadata import Metadata, dns_label, dns_name, own_name
from tidelog.shared.manifests.report import Enough, Place, Report
from tidelog.shared.manifests.syntax import Node, Unreadable, parse
from tidelog.shared.manifests.values import Reader, Reported, choice, list_of, read
from tidelog.shared.manifests.walk import read_struct
from tidelog.shared.model.answers import Remark
from tidelog.shared.model.configuration import SETTINGS_NAME, SettingsSpec
from tidelog.shared.model.inputs import Document
from tidelog.shared.model.kinds import OWN, Kind, known_by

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
    files: Iterable[ManifestFile], *, namespace: str | None, settings: SettingsSpec
) -> Manifests:
    """Read the files of one apply. Whatever is wrong with them is in the result, never raised."""
    reading = _Reading(namespace, settings)
    with suppress(Enough):
        reading.read_files(files)
    # A field that all kinds share is looked at twice.
    reading.result.errors = list(dict.fromkeys(reading.result.errors))
    return reading.result


class _Reading:
    def __init__(self, namespace: str | None, settings: SettingsSpec) -> None:
        self.result = Manifests()
        self._namespace = namespace
        self._settings = settings
        self._seen: dict[object, Place] = {}

    def read_files(self, files: Iterable[ManifestFile]) -> None:
        if self._namespace:
            try:
                dns_label(Place(self.result, "", Node(self._namespace, 1)))
            except ValueError as error:
                self.result.errors.append(f"--namespace: {error}")
                return
        starts = [self._read_file(file) for file in files]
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
            with suppress(Reported):
                read(Place(self.result, name, node), self._read_resources)
        return start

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
