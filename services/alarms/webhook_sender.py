"""Sends pending webhooks, with retries, and reports each outcome.

An alarm's deliveries to one receiver form a queue, so that an OK never arrives before its ALARM.
Each queue has its own task, so an unreachable receiver does not delay the others.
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
from tidelog.shared.runtime.service_names import seen_from

RETRY_FOR_SECONDS = 3600
"""Counted from when the alarm fired. A delivery that is already older still gets one attempt."""

MAX_BACK_OFF_SECONDS = 60
_MAX_REQUESTS_PER_RECEIVER = 8
_RETRYABLE_STATUSES = {
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_EARLY,
    HTTPStatus.TOO_MANY_REQUESTS,
}

Send = Callable[[Post], Awaitable[int]]
"""Returns the HTTP status, or raises SendError."""


class SendError(Exception):
    """The message is stored in the log, so it must not quote the request, which may be secret."""


class _Receiver(NamedTuple):
    namespace: str
    url: str
    secret: str | None


def _receiver(alarm: BaseAlarm, webhook: Webhook) -> _Receiver:
    secret = webhook.secret_name if "$(secret." in webhook.url else None
    return _Receiver(alarm.namespace, webhook.url, secret)


class WebhookSender:
    def __init__(self, runtime: Runtime, send: Send) -> None:
        self._runtime = runtime
        self._send = send
        self._queues: set[tuple[Uid, _Receiver]] = set()
        self._limits: WeakValueDictionary[_Receiver, asyncio.Semaphore] = WeakValueDictionary()
        self._logger = structlog.get_logger().bind(service=runtime.name)

    async def run(self) -> None:
        with_pending: asyncio.Queue[BaseAlarm] = asyncio.Queue()

        def on_change(_: Entry | None, changed: list[Resource]) -> None:
            for each in changed:
                if isinstance(each, BaseAlarm) and each.deliveries:
                    with_pending.put_nowait(each)

        with self._runtime.replica.listening(on_change):
            on_change(None, list(self._runtime.world.all(BaseAlarm)))
            async with asyncio.TaskGroup() as tasks:
                while alarm := await with_pending.get():
                    queues = {(alarm.uid, _receiver(alarm, d.webhook)) for d in alarm.deliveries}
                    for queue in sorted(queues - self._queues, key=repr):
                        self._queues.add(queue)
                        tasks.create_task(self._drain(*queue))

    async def _drain(self, uid: Uid, receiver: _Receiver) -> None:
        limit = self._limits.setdefault(receiver, asyncio.Semaphore(_MAX_REQUESTS_PER_RECEIVER))
        while pending := self._oldest_pending(uid, receiver):
            report = await self._deliver(*pending, limit)
            if report and (await self._runtime.submit(report)).errors:
                await asyncio.sleep(MAX_BACK_OFF_SECONDS)
        self._queues.remove((uid, receiver))

    def _oldest_pending(self, uid: Uid, receiver: _Receiver) -> tuple[BaseAlarm, Delivery] | None:
        if alarm := self._runtime.world.get(BaseAlarm, uid):
            for delivery in alarm.deliveries:
                if _receiver(alarm, delivery.webhook) == receiver:
                    return alarm, delivery
        return None

    async def _deliver(
        self, alarm: BaseAlarm, delivery: Delivery, limit: asyncio.Semaphore
    ) -> WebhookReport | None:
        """Try until there is an outcome, or until it is no longer pending."""
        for attempts in count(1):
            async with limit:
                current = self._runtime.world.get(BaseAlarm, alarm.uid)
                if current is None or delivery not in current.deliveries:
                    break
                status, result = await self._attempt(alarm, delivery)
            retryable = status is None or status >= 500 or status in _RETRYABLE_STATUSES
            waited = abs(self._runtime.now() - delivery.fired.time)
            if not retryable or waited >= RETRY_FOR_SECONDS:
                delivered = status is not None and 200 <= status < 300
                return WebhookReport(alarm.uid, delivery.fired.id, delivered, attempts, result)
            message = f"will try {delivery.webhook} again: {result}"
            self._logger.warning(message, resource=str(alarm.ref))
            await asyncio.sleep(min(2 ** (attempts - 1), MAX_BACK_OFF_SECONDS))
        return None

    async def _attempt(self, alarm: BaseAlarm, delivery: Delivery) -> tuple[int | None, str]:
        try:
            secrets = await self._secrets(alarm.namespace, delivery.webhook)
            with seen_from(self._runtime, alarm.namespace):
                status = await self._send(delivery.webhook.post(delivery.payload(alarm), secrets))
        except SendError as error:
            return None, str(error)
        except Exception as error:  # noqa: BLE001 - must not crash the service or leak secrets
            return None, f"the request could not be made ({type(error).__name__})"
        redirect = ", and redirects are not followed" if 300 <= status < 400 else ""
        return status, f"it answered {status}{redirect}"

    async def _secrets(self, namespace: str, webhook: Webhook) -> dict[str, str]:
        """Read on every attempt, so that correcting a Secret also fixes pending deliveries."""
        if not (keys := webhook.secret_keys):
            return {}
        target = Target("Secret", webhook.secret_name or "")
        secret = self._runtime.world.find(Secret, namespace, target)
        if secret is None:
            raise SendError(f"there is no {target}")
        if missing := keys.difference(secret.spec.keys):
            raise SendError(f"{target} has no key {min(missing)}")
        try:
            values = await self._runtime.backend.vault.get(secret.spec.reference)
            # A value that came from a file often ends in a newline.
            return {key: values[key].decode().strip() for key in keys}
        except (KeyError, Unavailable, UnicodeError):
            raise SendError(f"{target} cannot be read as text") from None
