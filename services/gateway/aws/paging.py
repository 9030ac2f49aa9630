"""A token holds where a page ended, so what comes or goes meanwhile shifts nothing."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Iterable
from typing import Annotated, TypeVar

import msgspec

from tidelog.services.gateway.aws.errors import AwsError
from tidelog.services.gateway.aws.parameters import Parameters
from tidelog.shared.model.log.codec import UNREADABLE

T = TypeVar("T")
Place = tuple[str, int, int]
"""Where something comes in a list: by a name, or by two numbers."""

_Small = Annotated[int, msgspec.Meta(gt=-(2**53), lt=2**53)]


class Continued(Parameters, kw_only=True):
    next_token: Annotated[str, msgspec.Meta(max_length=4096)] | None = None

    @property
    def place(self) -> Place | None:
        if not self.next_token:
            return None
        try:
            data = urlsafe_b64decode(self.next_token)
            operation, place = msgspec.json.decode(
                data, type=tuple[str, tuple[str, _Small, _Small]]
            )
        except (ValueError, *UNREADABLE):
            operation = ""
        if operation != type(self).__name__:
            raise AwsError("InvalidNextToken", "The NextToken is not one that this operation gave.")
        return place

    def token(self, place: Place) -> str:
        return urlsafe_b64encode(msgspec.json.encode((type(self).__name__, place))).decode()


class Paged(Continued, kw_only=True):
    max_records: Annotated[int, msgspec.Meta(ge=1, le=100)] = 50

    def page(self, items: Iterable[T], key: Callable[[T], Place]) -> tuple[list[T], str | None]:
        """The items of this page, in order, and the token for the next."""
        after = self.place
        rest = sorted((item for item in items if after is None or key(item) > after), key=key)
        page = rest[: self.max_records]
        return page, self.token(key(page[-1])) if len(rest) > len(page) else None


def by_name(*names: str) -> Place:
    return "\n".join(names), 0, 0
