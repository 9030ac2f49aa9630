"""A service's health report, and how to request it."""

from typing import Any

import msgspec

from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Bus, NoResponder
from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.runtime.timings import Timings


class Health(msgspec.Struct, frozen=True):
    ready: bool
    pid: int | None = None
    position: int = 0
    problem: str = ""
    """Why it is not ready."""
    faults: dict[str, str] = {}
    """The resources whose rule raises, each with the error."""
    details: dict[str, Any] = {}
    version: str = ""
    time: Instant = 0
    """The time on the service's clock."""
    decisions: Timings | None = None
    commits: Timings | None = None


async def ask_health(bus: Bus, writer: str, timeout: Seconds = 1) -> Health:
    """Only the service's leader answers. Raises Unavailable if NATS is unreachable."""
    try:
        reply = await bus.request(subjects.health(writer), b"", timeout)
    except NoResponder:
        return Health(ready=False, problem="not running")
    except TimeoutError:
        return Health(ready=False, problem="not answering")
    return msgspec.json.decode(reply, type=Health)
