"""The filters and the paging that EC2's Describe calls share."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Annotated, TypeVar

from msgspec import Meta, field

from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.pagination import SortKey, WithNextToken
from tidelog.services.gateway.aws.parameters import Name, Parameters, Texts
from tidelog.services.gateway.aws.protocols import Data
from tidelog.services.gateway.aws.tagging import tags_of
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.model.base import Labels, Resource

T = TypeVar("T")


class Filter(Parameters):
    name: Name
    values: Texts = field(default=(), name="Value")

    def accepts(self, facts: Labels) -> bool:
        if self.name == "tag-key":
            found = [name.removeprefix("tag:") for name in facts if name.startswith("tag:")]
        elif self.name in facts:
            found = [facts[self.name]]
        elif self.name.startswith("tag:"):
            found = []
        else:
            known = ", ".join(name for name in facts if not name.startswith("tag:"))
            message = f"The filter {quote(self.name)} is not supported. Use one of {known}."
            raise AwsError("InvalidParameterValue", message)
        patterns = [value.replace("[", "[[]") for value in self.values]
        return any(fnmatchcase(text, pattern) for text in found for pattern in patterns)


class Listing(WithNextToken, kw_only=True):
    filters: Annotated[tuple[Filter, ...], Meta(max_length=50)] = field(default=(), name="Filter")
    max_results: Annotated[int, Meta(ge=1, le=1000)] = 1000

    def page(
        self, items: Iterable[T], key: Callable[[T], SortKey], facts: Callable[[T], Labels]
    ) -> tuple[list[T], str | None]:
        """`facts` gives an item's value for each filter."""
        after = self.sort_key
        rest = (item for item in items if after is None or key(item) > after)
        found = sorted((x for x in rest if all(f.accepts(facts(x)) for f in self.filters)), key=key)
        page = found[: self.max_results]
        return page, self.token(key(page[-1])) if len(found) > len(page) else None


def tag_facts(resource: Resource) -> Labels:
    return {f"tag:{tag.key}": tag.value for tag in tags_of(resource)}


def tag_set(resource: Resource) -> list[Data]:
    return [{"Key": tag.key, "Value": tag.value} for tag in tags_of(resource)]
