"""Sending commands and signals to the service that handles them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Bus, NoResponder, Unavailable
from tidelog.shared.config import ALARMS, GROUP_MANAGER, POLICY, REGISTRY, ROLLOUT_CONTROLLER
from tidelog.shared.model.base import Seconds
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Answer
from tidelog.shared.model.log.inputs import (
    Abort,
    Apply,
    CancelRefresh,
    Command,
    Cordon,
    Delete,
    Deploy,
    Execute,
    Label,
    Pause,
    Promote,
    Protect,
    Restart,
    Retry,
    Rollback,
    Scale,
    SetAlarmState,
    SetHealth,
    SetImage,
    Signal,
    StartRefresh,
    Terminate,
    Undo,
)
from tidelog.shared.runtime.health import ask_health

_ATTEMPT_SECONDS = 1.5
_RETRY_SECONDS = 0.1
_decode_answer = codec.decoder(Answer)


class NoAnswer(Exception):
    def __init__(self, problem: str, *, delivered: bool) -> None:
        outcome = (
            "The command may still take effect; check before you repeat it."
            if delivered
            else "Nothing was changed."
        )
        super().__init__(f"{problem}. {outcome}")


def _size_owner(command: Scale) -> str:
    kind = KINDS.get(command.resource.kind)
    if kind and kind.size_owner:
        return kind.size_owner
    # The resource has no size. The group manager's refusal tells the user so.
    return GROUP_MANAGER


RECEIVERS: dict[type[Command], str | Callable[[Any], str]] = {
    Abort: ROLLOUT_CONTROLLER,
    Apply: REGISTRY,
    CancelRefresh: GROUP_MANAGER,
    Cordon: GROUP_MANAGER,
    Delete: REGISTRY,
    Deploy: REGISTRY,
    Execute: lambda command: ALARMS if command.resource.kind == "Notification" else POLICY,
    Label: REGISTRY,
    Pause: REGISTRY,
    Promote: ROLLOUT_CONTROLLER,
    Protect: GROUP_MANAGER,
    Restart: REGISTRY,
    Retry: ROLLOUT_CONTROLLER,
    Rollback: REGISTRY,
    Scale: _size_owner,
    SetAlarmState: ALARMS,
    SetHealth: GROUP_MANAGER,
    SetImage: REGISTRY,
    StartRefresh: GROUP_MANAGER,
    Terminate: GROUP_MANAGER,
    Undo: REGISTRY,
}
"""The service that owns what each command changes, or a function that picks it by the command."""


def receiver(command: Command) -> str:
    service = RECEIVERS[type(command)]
    return service if isinstance(service, str) else service(command)


async def send_command(bus: Bus, command: Command, timeout: Seconds = 4) -> Answer:
    """Retry until the service answers, as it may be restarting. It deduplicates by command id."""
    service, data = receiver(command), codec.encode(command)
    loop = asyncio.get_running_loop()
    deadline, delivered = loop.time() + timeout, False
    while True:
        try:
            return _decode_answer(
                await bus.request(subjects.inbox(service), data, _ATTEMPT_SECONDS)
            )
        except NoResponder:
            problem = f"the {service} service is not running"
        except TimeoutError:
            problem, delivered = await _explain_timeout(bus, service), True
        except Unavailable as error:
            problem, delivered = str(error), delivered or error.__cause__ is not None
        if loop.time() >= deadline:
            raise NoAnswer(problem, delivered=delivered)
        await asyncio.sleep(_RETRY_SECONDS)


async def _explain_timeout(bus: Bus, service: str) -> str:
    """A service that cannot commit, as on a full disk, still answers health checks with why."""
    with suppress(Unavailable):
        health = await ask_health(bus, service, _RETRY_SECONDS)
        if health.pid and health.problem:
            return f"the {service} service is held up: {health.problem}"
    return f"the {service} service is not answering"


async def send_signal(bus: Bus, service: str, signal: Signal) -> None:
    """Send without retrying. Signals are periodic, so the next one replaces a lost one."""
    with suppress(Unavailable):
        await bus.publish(subjects.inbox(service), codec.encode(signal))
