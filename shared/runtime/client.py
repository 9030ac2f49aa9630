"""Sending to a service's inbox."""

import asyncio
from contextlib import suppress

from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import Bus, NoResponder, Unavailable
from tidelog.shared.config import ALARMS, GROUP_MANAGER, POLICY, REGISTRY, ROLLOUT_CONTROLLER
from tidelog.shared.model.base import Ref, Seconds
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Answer
from tidelog.shared.model.log.inputs import (
    Abort,
    Apply,
    Command,
    Delete,
    Execute,
    Label,
    Pause,
    Promote,
    Restart,
    Retry,
    Scale,
    SetAlarmState,
    SetImage,
    Signal,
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


def receiver(command: Command) -> str:
    """A command goes straight to the owner of what it changes."""
    match command:
        case Apply() | Delete() | Label() | Pause() | Undo() | Restart() | SetImage():
            return REGISTRY
        case SetAlarmState():
            return ALARMS
        case Execute() | Scale(resource=Ref(kind="HorizontalPodAutoscaler")):
            return POLICY
        case Scale(resource=resource) if resource.kind in {"Deployment", "Rollout"}:
            return ROLLOUT_CONTROLLER
        case Promote() | Abort() | Retry():
            return ROLLOUT_CONTROLLER
        case _:
            return GROUP_MANAGER


async def send_command(bus: Bus, command: Command, patience: Seconds = 4) -> Answer:
    """Send until it is answered, which rides out a restart. Its id makes repeats harmless."""
    service, data = receiver(command), codec.encode(command)
    loop = asyncio.get_running_loop()
    deadline, delivered = loop.time() + patience, False
    while True:
        try:
            return _decode_answer(
                await bus.request(subjects.inbox(service), data, _ATTEMPT_SECONDS)
            )
        except NoResponder:
            problem = f"the {service} service is not running"
        except TimeoutError:
            problem, delivered = await _why_silent(bus, service), True
        except Unavailable as error:
            problem, delivered = str(error), delivered or error.__cause__ is not None
        if loop.time() >= deadline:
            raise NoAnswer(problem, delivered=delivered)
        await asyncio.sleep(_RETRY_SECONDS)


async def _why_silent(bus: Bus, service: str) -> str:
    """One that cannot commit, as on a full disk, can still say so."""
    with suppress(Unavailable):
        health = await ask_health(bus, service, _RETRY_SECONDS)
        if health.pid and health.problem:
            return f"the {service} service is held up: {health.problem}"
    return f"the {service} service is not answering"


async def send_signal(bus: Bus, service: str, signal: Signal) -> None:
    """Send it once. If it is lost, its successor will do."""
    with suppress(Unavailable):
        await bus.publish(subjects.inbox(service), codec.encode(signal))
