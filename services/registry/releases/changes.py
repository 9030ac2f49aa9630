"""What a release changes, in a few words for each resource. It names keys, and never values."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import fields

from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.pins import Pins
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.config.release import Change
from tidelog.shared.model.config.resources import ConfigMapSpec, SecretSpec
from tidelog.shared.model.document import Document
from tidelog.shared.rules.documents import Key, key_of
from tidelog.shared.rules.pinning import own_template
from tidelog.shared.rules.releases.history import changed_keys

_UNLISTED = {"Namespace", "Stack"}
_MANIFEST_NAMES = {"size": "replicas"}


def changes(
    before: Mapping[Key, Document],
    documents: Sequence[Document],
    secret_keys: Mapping[str, Sequence[str]],
) -> tuple[Change, ...]:
    found = []
    for new in documents:
        target, old = Target(new.kind, new.name), before.get(key_of(new))
        if old is None:
            found.append(Change(target, "created"))
        elif old != new:
            words = dict.fromkeys(_details(old, new, secret_keys.get(new.name, ())))
            found.append(Change(target, "configured", ", ".join(words)))
    staying = set(map(key_of, documents))
    for key, old in before.items():
        if key not in staying and old.namespace and old.kind != "PersistentVolumeClaim":
            found.append(Change(Target(old.kind, old.name), "deleted"))
    return tuple(each for each in found if each.resource.kind not in _UNLISTED)


def _details(old: Document, new: Document, secret_keys: Sequence[str]) -> Iterator[str]:
    was, now = old.spec, new.spec
    keys = secret_keys if isinstance(now, SecretSpec) else ()
    if isinstance(was, ConfigMapSpec) and isinstance(now, ConfigMapSpec):
        keys = changed_keys(was.data | was.binary_data, now.data | now.binary_data)
    if keys:
        yield f"{'key' if len(keys) == 1 else 'keys'} {' '.join(keys)}"
    elif (first := own_template(was)) and (second := own_template(now)) and first != second:
        yield from _template_details(first, second)
        yield from _fields(was, now, but={"template", "jobTemplate"})
    else:
        yield from ("values" if name == "reference" else name for name in _fields(was, now))
    if old.labels != new.labels:
        yield "labels"
    if old.annotations != new.annotations:
        yield "annotations"


def _template_details(old: PodTemplate, new: PodTemplate) -> Iterator[str]:
    was, now = old.pins or Pins(), new.pins or Pins()
    containers = {each.name: each for each in old.spec.containers}
    for container in new.spec.containers:
        if (earlier := containers.get(container.name)) is None:
            continue
        if earlier.image != container.image:
            yield f"image {earlier.image} -> {container.image}"
        elif old.pins and was.images.get(earlier.image) != now.images.get(earlier.image):
            yield f"a different image {container.image}"
        yield from _fields(earlier, container, but={"image"})
    same_names = containers.keys() == {each.name for each in new.spec.containers}
    yield from _fields(old.spec, new.spec, but={"containers"} if same_names else set())
    if old.metadata != new.metadata:
        yield "pod metadata"
    if not old.pins:
        yield "pinned"
    else:
        yield from (str(each.source) for each in now.config if each not in was.config)


def _fields(old: Struct, new: Struct, but: set[str] | None = None) -> Iterator[str]:
    for field in fields(new):
        differs = getattr(old, field.name, None) != getattr(new, field.name)
        if differs and field.encode_name not in (but or ()):
            yield _MANIFEST_NAMES.get(field.encode_name, field.encode_name)
