"""A published measurement, and the series that Tidelog publishes itself."""

import msgspec

from tidelog.shared.model.base import Instant

OWN_NAMESPACE = "tidelog"
EC2_NAMESPACE = "AWS/EC2"


class Sample(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    value: float
    namespace: str = "default"
    dimensions: dict[str, str] = {}
    unit: str | None = None
    time: Instant | str | None = None
    """Epoch seconds or RFC 3339. With none, the time of arrival."""


def scoped(dimensions: dict[str, str], namespace: str) -> dict[str, str]:
    """The dimensions of a built-in series about something in one of the user's namespaces.

    Groups in two namespaces may share a name, and must not share a series.
    """
    return dimensions if namespace == "default" else {"namespace": namespace, **dimensions}
