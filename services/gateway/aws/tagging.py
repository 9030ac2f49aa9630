"""AWS tags are stored as labels. A tag that is not a valid label goes into an annotation."""

from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from tidelog.services.gateway.aws.documents import read_json_annotation, with_json_annotation
from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.parameters import Parameters
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.selector import check_label
from tidelog.shared.model.document import Document

_ANNOTATION = "tidelog.io/aws-tags"
_MAX_TAGS = 50


class Tag(Parameters):
    key: Annotated[str, Meta(min_length=1, max_length=128)]
    value: Annotated[str, Meta(max_length=256)] = ""


class GroupTag(Tag):
    propagate_at_launch: bool = True
    """Stored but unused, since no supported operation shows an instance's tags."""
    resource_id: str | None = None
    resource_type: str | None = None


class _StoredTags(Parameters):
    tags: dict[str, str] = {}
    propagated: tuple[str, ...] = ()


def tags_of(owner: Resource | Document) -> list[GroupTag]:
    others = read_json_annotation(owner.annotations, _ANNOTATION, _StoredTags)
    pairs = sorted((others.tags | owner.labels).items())
    return [GroupTag(key, value, key in others.propagated) for key, value in pairs]


def with_tags(
    document: Document, added: Iterable[Tag] = (), removed: Iterable[str] = ()
) -> Document:
    gone, before = set(removed), tags_of(document)
    tags = {tag.key: tag for tag in (*before, *added) if tag.key not in gone}.values()
    if len(tags) > max(_MAX_TAGS, len(before)):
        raise AwsError("LimitExceeded", f"A resource can have at most {_MAX_TAGS} tags.")
    labels = {tag.key: tag.value for tag in tags if _is_label(tag)}
    others = _StoredTags(
        {tag.key: tag.value for tag in tags if tag.key not in labels},
        tuple(sorted(t.key for t in tags if isinstance(t, GroupTag) and t.propagate_at_launch)),
    )
    return with_json_annotation(
        replace(document, labels=labels), _ANNOTATION, msgspec.to_builtins(others)
    )


def _is_label(tag: Tag) -> bool:
    try:
        check_label(tag.key, tag.value)
    except ValueError:
        return False
    return True
