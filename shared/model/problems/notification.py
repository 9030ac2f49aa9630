"""A Notification sends the start and the end of each problem to a webhook."""

from typing import Literal

from tidelog.shared.model.alarms.webhook import Webhook
from tidelog.shared.model.base import Instant, Resource, Seconds, Spec, Stamp, Value
from tidelog.shared.model.common.formatting import age, timestamp
from tidelog.shared.model.problems.chat import chat_text
from tidelog.shared.model.problems.problem import REASONS, Problem


class Notice(Value):
    """What is said of a problem."""

    state: Literal["started", "ended", "test"]
    problem: Problem
    lasted: Seconds = 0
    deleted: bool = False
    """It ended because its resource was deleted."""

    @property
    def text(self) -> str:
        problem, ref = self.problem, self.problem.resource
        where = f"{ref} in {ref.namespace}" if ref.namespace else str(ref)
        if self.state == "test":
            return chat_text("🔔 Tidelog: a test", where, problem.message)
        if self.state == "ended":
            title = f"✅ Resolved after {age(self.lasted)}: {problem.reason}"
            return chat_text(title, f"{where} was deleted" if self.deleted else where)
        icon = "🔴" if problem.severity == "critical" else "🟠"
        title = f"{icon} {problem.severity.capitalize()}: {problem.reason}"
        return chat_text(title, where, problem.message, f"Next: {problem.command}")


class NoticePayload(Value):
    """The fields of the default body. Each is also available as a placeholder."""

    resource: str
    namespace: str
    reason: str
    severity: str
    state: str
    message: str
    command: str
    since: str
    time: str
    key: str
    text: str
    """All of it as a chat message, which Slack and Mattermost read."""


class NotificationWebhook(Webhook):
    def default_body(self, payload: dict[str, str]) -> dict[str, object]:
        """Discord reads `content`."""
        return {**payload, "content": payload["text"], "allowed_mentions": {"parse": []}}


class NotificationSpec(Spec):
    webhook: NotificationWebhook
    reasons: tuple[str, ...] = ()
    """With none, every reason."""
    namespaces: tuple[str, ...] = ()
    """With none, every namespace. Problems with hosts and with Tidelog are in all of them."""

    def wants(self, problem: Problem) -> bool:
        namespace = problem.resource.namespace
        in_scope = not (namespace and self.namespaces) or namespace in self.namespaces
        return in_scope and problem.reason in (self.reasons or REASONS)


class NoticeDelivery(Value):
    """A fired notice that has no outcome event yet."""

    fired: Stamp
    webhook: NotificationWebhook
    notice: Notice

    @property
    def is_test(self) -> bool:
        return self.notice.state == "test"

    def payload(self, notification: Resource) -> NoticePayload:
        problem, fired = self.notice.problem, self.fired
        return NoticePayload(
            resource=str(problem.resource),
            namespace=problem.resource.namespace,
            reason=problem.reason,
            severity="" if self.is_test else problem.severity,
            state=self.notice.state,
            message=problem.message,
            command=problem.command,
            since=timestamp(problem.since),
            time=timestamp(fired.time),
            key=f"{notification.uid}-{fired.id.position}-{fired.id.index}",
            text=self.notice.text,
        )


class LastDelivery(Value):
    time: Instant
    delivered: bool
    result: str


class Notification(Resource, kw_only=True):
    spec: NotificationSpec
    deliveries: tuple[NoticeDelivery, ...] = ()
    last_delivery: LastDelivery | None = None
