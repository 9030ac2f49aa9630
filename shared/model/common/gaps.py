"""A span of time in which samples were lost. Figures that cover it are not judged."""

from typing import Literal

from tidelog.shared.model.base import Value
from tidelog.shared.model.common.formatting import timestamp

GapCause = Literal["overflow", "behind", "nats", "metrics", "router", "agent", "limit", "size"]

_CAUSES: dict[GapCause, str] = {
    "overflow": "the ingest buffer overflowed",
    "behind": "they came faster than the metrics service could read them",
    "nats": "NATS was down",
    "metrics": "the metrics service was down",
    "router": "a router was silent",
    "agent": "a host's agent was silent",
    "limit": "the metric has too many series",
    "size": "a batch was over NATS's max_payload",
}


class Gap(Value):
    """It includes `since` and excludes `until`."""

    since: int
    until: int
    cause: GapCause

    def __str__(self) -> str:
        lost = "not read in time" if self.cause == "behind" else "lost"
        span = f"from {timestamp(self.since)} to {timestamp(self.until)}"
        return f"samples {span} were {lost}, as {_CAUSES[self.cause]}"
