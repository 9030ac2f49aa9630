"""Pagination. A token holds the last item's sort key, so inserts and deletes shift no page."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable
from typing import Annotated, TypeVar

import msgspec

from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.parameters import Parameters
from tidelog.shared.model.log.codec import UNREADABLE

T = TypeVar("T")
SortKey = tuple[str, int, int]
"""An item's sort key: a name, or two numbers."""

_Small = Annotated[int, msgspec.Meta(gt=-(2**53), lt=2**53)]


class WithNextToken(Parameters, kw_only=True):
    next_token: Annotated[str, msgspec.Meta(max_length=4096)] | None = None

    @property
    def sort_key(self) -> SortKey | None:
        if not self.next_token:
            return None
        try:
            data = urlsafe_b64decode(self.next_token)
            operation, sort_key = msgspec.json.decode(
                data, type=tuple[str, tuple[str, _Small, _Small]]
            )
        except (ValueError, *UNREADABLE):
            operation = ""
        if operation != type(self).__name__:
            raise AwsError("InvalidNextToken", "The NextToken is not one that this operation gave.")
        return sort_key

    def token(self, sort_key: SortKey) -> str:
        return urlsafe_b64encode(msgspec.json.encode((type(self).__name__, sort_key))).decode()


class Paged(WithNextToken, kw_only=True):
    max_records: Annotated[int, msgspec.Meta(ge=1, le=100)] = 50

    def page(self, items: Iterable[T], key: Callable[[T], SortKey]) -> tuple[list[T], str | None]:
        """The items of this page, in order, and the token for the next."""
        after = self.sort_key
        rest = sorted((item for item in items if after is None or key(item) > after), key=key)
        page = rest[: self.max_records]
        return page, self.token(key(page[-1])) if len(rest) > len(page) else None


def by_name(*names: str) -> SortKey:
    return "\n".join(names), 0, 0
