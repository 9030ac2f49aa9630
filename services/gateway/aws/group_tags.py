"""The tags of Auto Scaling groups."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from tidelog.services.gateway.aws.account import GROUP, Account
from tidelog.services.gateway.aws.documents import as_document, aws_name
from tidelog.services.gateway.aws.errors import ValidationError
from tidelog.services.gateway.aws.pagination import Paged, by_name
from tidelog.services.gateway.aws.parameters import Filter, Parameters
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.gateway.aws.tagging import GroupTag, tags_of, with_tags
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.model.document import Document
from tidelog.shared.model.workloads.group import Group

_RESOURCE_TYPE = "auto-scaling-group"
_FILTERED = {
    "auto-scaling-group": "ResourceId",
    "key": "Key",
    "value": "Value",
    "propagate-at-launch": "PropagateAtLaunch",
}


class ChangeTags(Parameters):
    tags: tuple[GroupTag, ...]


async def create_or_update_tags(account: Account, given: ChangeTags) -> None:
    await _change(account, given, with_tags)


async def delete_tags(account: Account, given: ChangeTags) -> None:
    def untagged(document: Document, tags: list[GroupTag]) -> Document:
        """If a value is given, the tag is deleted only if it has that value."""
        values = {tag.key: tag.value for tag in tags_of(document)}
        keys = (tag.key for tag in tags if tag.value in {"", values.get(tag.key)})
        return with_tags(document, removed=keys)

    await _change(account, given, untagged)


async def _change(
    account: Account, given: ChangeTags, edit: Callable[[Document, list[GroupTag]], Document]
) -> None:
    by_group = defaultdict(list)
    for tag in given.tags:
        if not tag.resource_id or tag.resource_type not in {None, _RESOURCE_TYPE}:
            raise ValidationError(
                f"A tag needs a ResourceId, and the ResourceType {_RESOURCE_TYPE}."
            )
        by_group[account.group(tag.resource_id).name].append(tag)

    def make(name: str) -> Document:
        return edit(as_document(account.group(name)), by_group[name])

    for name in by_group:
        await account.write(partial(make, name))


class DescribeTags(Paged, kw_only=True):
    filters: tuple[Filter, ...] = ()


async def describe_tags(account: Account, given: DescribeTags) -> Data:
    tags = [tag for group in account.all(Group, GROUP) for tag in describe_group_tags(group)]
    for each in given.filters:
        if not (field := _FILTERED.get(each.name.lower())):
            raise _no_filter(each, _FILTERED)
        tags = [tag for tag in tags if _as_text(tag[field]) in each.values]
    page, token = given.page(tags, lambda tag: by_name(tag["ResourceId"], tag["Key"]))
    return {"Tags": page, "NextToken": token}


def _as_text(value: str | bool) -> str:
    return value if isinstance(value, str) else str(value).lower()


def describe_group_tags(group: Group) -> list[Data]:
    return [
        {
            "ResourceId": aws_name(group),
            "ResourceType": _RESOURCE_TYPE,
            "Key": tag.key,
            "Value": tag.value,
            "PropagateAtLaunch": tag.propagate_at_launch,
        }
        for tag in tags_of(group)
    ]


def filtered(groups: list[Group], each: Filter) -> list[Group]:
    """The groups that pass one of DescribeAutoScalingGroups' filters."""
    key = each.name.removeprefix("tag:")
    if key == each.name and key not in {"tag-key", "tag-value"}:
        raise _no_filter(each, ("tag-key", "tag-value", "tag:KEY"))

    def passes(tag: GroupTag) -> bool:
        if each.name == "tag-key":
            return tag.key in each.values
        return tag.value in each.values and (each.name == "tag-value" or tag.key == key)

    return [group for group in groups if any(map(passes, tags_of(group)))]


def _no_filter(given: Filter, known: Iterable[str]) -> ValidationError:
    return ValidationError(f"There is no filter {quote(given.name)}. Use {', '.join(known)}.")
