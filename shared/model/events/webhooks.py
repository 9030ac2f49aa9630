"""Events that the alarms service writes about webhooks. They never contain a secret."""

from msgspec.structs import replace

from tidelog.shared.model.alarms.alarm import AlarmState, BaseAlarm, Delivery
from tidelog.shared.model.alarms.webhook import Webhook
from tidelog.shared.model.base import Stamp
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.events.base import Event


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


class _Outcome(Event[BaseAlarm]):
    receiver: str
    attempts: int
    """Since the alarms service last started."""
    result: str

    def change(self, alarm: BaseAlarm, _: Stamp) -> BaseAlarm:
        pending = tuple(each for each in alarm.deliveries if each.fired.id != self.cause)
        return replace(alarm, deliveries=pending)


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


Events = WebhookFired | WebhookDelivered | WebhookFailed
