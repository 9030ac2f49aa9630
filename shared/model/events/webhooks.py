"""Events that the alarms service writes about webhooks. They never contain a secret."""

from msgspec.structs import replace

from tidelog.shared.model.alarms.alarm import AlarmState, BaseAlarm, Delivery
from tidelog.shared.model.alarms.webhook import Webhook
from tidelog.shared.model.base import Stamp
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.problems.notification import (
    LastDelivery,
    Notice,
    NoticeDelivery,
    Notification,
)

WithWebhooks = BaseAlarm | Notification


class WebhookFired(Event[BaseAlarm]):
    """The delivery is pending on its alarm until an outcome event names this one as its cause."""

    webhook: Webhook
    previous: AlarmState

    def words(self) -> str:
        return f"Fired {self.webhook}."

    def change(self, alarm: BaseAlarm, at: Stamp) -> BaseAlarm:
        assert alarm.evaluation
        delivery = Delivery(at, self.webhook, self.previous, alarm.state, alarm.evaluation)
        return replace(alarm, deliveries=(*alarm.deliveries, delivery))


class NoticeFired(Event[Notification]):
    """Like WebhookFired, for a Notification."""

    notice: Notice

    def words(self) -> str:
        problem, state = self.notice.problem, self.notice.state
        what = "a test" if state == "test" else f"{problem.reason} of {problem.resource}, {state}"
        return f"Fired for {what}."

    def change(self, notification: Notification, at: Stamp) -> Notification:
        delivery = NoticeDelivery(at, notification.spec.webhook, self.notice)
        return replace(notification, deliveries=(*notification.deliveries, delivery))


class _Outcome(Event[WithWebhooks]):
    receiver: str
    attempts: int
    """Since the alarms service last started."""
    result: str

    def change(self, owner: WithWebhooks, at: Stamp) -> WithWebhooks:
        pending = tuple(each for each in owner.deliveries if each.fired.id != self.cause)
        if isinstance(owner, Notification):
            last = LastDelivery(at.time, not self.is_warning, self.result)
            owner = replace(owner, last_delivery=last, because=at.id)
        return replace(owner, deliveries=pending)


class WebhookDelivered(_Outcome):
    def words(self) -> str:
        return f"Delivered to {self.receiver} in {count(self.attempts, 'attempt')}: {self.result}."


class WebhookFailed(_Outcome):
    def words(self) -> str:
        tried = f" after {count(self.attempts, 'attempt')}" if self.attempts else ""
        return f"Gave up on {self.receiver}{tried}: {self.result}."

    @property
    def is_warning(self) -> bool:
        return True


Events = WebhookFired | NoticeFired | WebhookDelivered | WebhookFailed
