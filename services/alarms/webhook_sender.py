"""Sends the webhooks that are pending in the world, and reports what came of each.

An alarm's deliveries to one receiver form a line, so that "it is over" never overtakes "it has
begun". Each line has a task of its own, so a dead receiver holds up nobody else.
"""

import asyncio
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from itertools import count
from typing import NamedTuple
from weakref import WeakValueDictionary

import structlog

from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.model.alarms.alarm import BaseAlarm, Delivery
from tidelog.shared.model.alarms.webhook import Post, Webhook
from tidelog.shared.model.base import Resource, Target, Uid
from tidelog.shared.model.config.resources import Secret
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.inputs import WebhookReport
from tidelog.shared.runtime.runtime import Runtime

PATIENCE_SECONDS = 3600
"""From firing to giving up. One that is older when the service starts still gets an attempt."""

LONGEST_PAUSE_SECONDS = 60
_REQUESTS_A_RECEIVER = 8
_WORTH_RETRYING = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS}

Send = Callable[[Post], Awaitable[int]]
"""Returns the HTTP status, or raises Unsent."""


class Unsent(Exception):
    """Its words go into the log, so they hold no part of the request."""


class _Receiver(NamedTuple):
    namespace: str
    url: str
    secret: str | None


def _receiver(alarm: BaseAlarm, webhook: Webhook) -> _Receiver:
    secret = webhook.secret_name if "$(secret." in webhook.url else None
    return _Receiver(alarm.namespace, webhook.url, secret)


class Courier:
    def __init__(self, runtime: Runtime, send: Send) -> None:
        self._runtime = runtime
        self._send = send
        self._lines: set[tuple[Uid, _Receiver]] = set()
        self._turns: WeakValueDictionary[_Receiver, asyncio.Semaphore] = WeakValueDictionary()
        self._logger = structlog.get_logger().bind(service=runtime.name)

    async def run(self) -> None:
        stirred: asyncio.Queue[BaseAlarm] = asyncio.Queue()

        def notice(_: Entry | None, changed: list[Resource]) -> None:
            for each in changed:
                if isinstance(each, BaseAlarm) and each.deliveries:
                    stirred.put_nowait(each)

        with self._runtime.replica.listening(notice):
            notice(None, list(self._runtime.world.all(BaseAlarm)))
            async with asyncio.TaskGroup() as tasks:
                while alarm := await stirred.get():
                    lines = {(alarm.uid, _receiver(alarm, d.webhook)) for d in alarm.deliveries}
                    for line in sorted(lines - self._lines, key=repr):
                        self._lines.add(line)
                        tasks.create_task(self._work_off(*line))

    async def _work_off(self, uid: Uid, receiver: _Receiver) -> None:
        turns = self._turns.setdefault(receiver, asyncio.Semaphore(_REQUESTS_A_RECEIVER))
        while first := self._first(uid, receiver):
            report = await self._deliver(*first, turns)
            if report and (await self._runtime.submit(report)).errors:
                await asyncio.sleep(LONGEST_PAUSE_SECONDS)
        self._lines.remove((uid, receiver))

    def _first(self, uid: Uid, receiver: _Receiver) -> tuple[BaseAlarm, Delivery] | None:
        if alarm := self._runtime.world.get(BaseAlarm, uid):
            for delivery in alarm.deliveries:
                if _receiver(alarm, delivery.webhook) == receiver:
                    return alarm, delivery
        return None

    async def _deliver(
        self, alarm: BaseAlarm, delivery: Delivery, turns: asyncio.Semaphore
    ) -> WebhookReport | None:
        """Try until there is an outcome, or until it is no longer pending."""
        for attempts in count(1):
            async with turns:
                current = self._runtime.world.get(BaseAlarm, alarm.uid)
                if current is None or delivery not in current.deliveries:
                    break
                status, result = await self._attempt(alarm, delivery)
            again = status is None or status >= 500 or status in _WORTH_RETRYING
            waited = abs(self._runtime.now() - delivery.fired.time)
            if not again or waited >= PATIENCE_SECONDS:
                delivered = status is not None and 200 <= status < 300
                return WebhookReport(alarm.uid, delivery.fired.id, delivered, attempts, result)
            words = f"will try {delivery.webhook} again: {result}"
            self._logger.warning(words, resource=str(alarm.ref))
            await asyncio.sleep(min(2 ** (attempts - 1), LONGEST_PAUSE_SECONDS))
        return None

    async def _attempt(self, alarm: BaseAlarm, delivery: Delivery) -> tuple[int | None, str]:
        try:
            secrets = await self._secrets(alarm.namespace, delivery.webhook)
            status = await self._send(delivery.webhook.post(delivery.facts(alarm), secrets))
        except Unsent as error:
            return None, str(error)
        except Exception as error:  # noqa: BLE001 - it must neither stop the alarms nor be quoted
            return None, f"the request could not be made ({type(error).__name__})"
        redirect = ", and redirects are not followed" if 300 <= status < 400 else ""
        return status, f"it answered {status}{redirect}"

    async def _secrets(self, namespace: str, webhook: Webhook) -> dict[str, str]:
        """Read for each attempt, so that mending a Secret mends what is waiting."""
        if not (keys := webhook.secret_keys):
            return {}
        named = Target("Secret", webhook.secret_name or "")
        secret = self._runtime.world.find(Secret, namespace, named)
        if secret is None:
            raise Unsent(f"there is no {named}")
        if missing := keys.difference(secret.spec.keys):
            raise Unsent(f"{named} has no key {min(missing)}")
        try:
            values = await self._runtime.backend.vault.get(secret.spec.reference)
            # One that came from a file often ends in a newline.
            return {key: values[key].decode().strip() for key in keys}
        except (KeyError, Unavailable, UnicodeError):
            raise Unsent(f"{named} cannot be read as text") from None
