"""Sends pending webhooks, with retries, and reports each outcome.

An alarm's or a Notification's deliveries to one receiver form a queue, so that an OK never arrives
before its ALARM. Each queue has its own task, so an unreachable receiver delays no other.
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
from tidelog.shared.model.events.webhooks import WithWebhooks
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.inputs import WebhookReport
from tidelog.shared.model.problems.notification import NoticeDelivery, Notification
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.service_names import seen_from

RETRY_FOR_SECONDS = 3600
"""Counted from when it was fired. A delivery that is already older still gets one attempt."""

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
    is_test: bool
    """A test does not wait behind retries, and gets one attempt, as a user is waiting."""


AnyDelivery = Delivery | NoticeDelivery


def _receiver(owner: Resource, delivery: AnyDelivery) -> _Receiver:
    webhook, is_test = delivery.webhook, isinstance(delivery, NoticeDelivery) and delivery.is_test
    secret = webhook.secret_name if "$(secret." in webhook.url else None
    return _Receiver(owner.namespace, webhook.url, secret, is_test)


class WebhookSender:
    def __init__(self, runtime: Runtime, send: Send) -> None:
        self._runtime = runtime
        self._send = send
        self._queues: set[tuple[Uid, _Receiver]] = set()
        self._limits: WeakValueDictionary[_Receiver, asyncio.Semaphore] = WeakValueDictionary()
        self._logger = structlog.get_logger().bind(service=runtime.name)

    async def run(self) -> None:
        with_pending: asyncio.Queue[WithWebhooks] = asyncio.Queue()

        def on_change(_: Entry | None, changed: list[Resource]) -> None:
            for each in changed:
                if isinstance(each, WithWebhooks) and each.deliveries:
                    with_pending.put_nowait(each)

        world = self._runtime.world
        with self._runtime.replica.listening(on_change):
            on_change(None, [*world.all(BaseAlarm), *world.all(Notification)])
            async with asyncio.TaskGroup() as tasks:
                while owner := await with_pending.get():
                    queues = {(owner.uid, _receiver(owner, d)) for d in owner.deliveries}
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

    def _oldest_pending(
        self, uid: Uid, receiver: _Receiver
    ) -> tuple[WithWebhooks, AnyDelivery] | None:
        if isinstance(owner := self._runtime.world.resources.get(uid), WithWebhooks):
            for delivery in owner.deliveries:
                if _receiver(owner, delivery) == receiver:
                    return owner, delivery
        return None

    async def _deliver(
        self, owner: WithWebhooks, delivery: AnyDelivery, limit: asyncio.Semaphore
    ) -> WebhookReport | None:
        """Try until there is an outcome, or until it is no longer pending."""
        for attempts in count(1):
            async with limit:
                current = self._runtime.world.resources.get(owner.uid)
                if not isinstance(current, WithWebhooks) or delivery not in current.deliveries:
                    break
                status, result = await self._attempt(owner, delivery)
            retryable = status is None or status >= 500 or status in _RETRYABLE_STATUSES
            waited = abs(self._runtime.now() - delivery.fired.time)
            if not retryable or waited >= RETRY_FOR_SECONDS or _receiver(owner, delivery).is_test:
                delivered = status is not None and 200 <= status < 300
                return WebhookReport(owner.uid, delivery.fired.id, delivered, attempts, result)
            message = f"will try {delivery.webhook} again: {result}"
            self._logger.warning(message, resource=str(owner.ref))
            await asyncio.sleep(min(2 ** (attempts - 1), MAX_BACK_OFF_SECONDS))
        return None

    async def _attempt(self, owner: WithWebhooks, delivery: AnyDelivery) -> tuple[int | None, str]:
        try:
            secrets = await self._secrets(owner.namespace, delivery.webhook)
            payload = delivery.payload(owner)  # type: ignore[arg-type]  # It is the delivery's owner.
            with seen_from(self._runtime, owner.namespace):
                status = await self._send(delivery.webhook.post(payload, secrets))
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
