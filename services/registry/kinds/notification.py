"""Notifications."""

from collections.abc import Iterator

from tidelog.services.registry.kinds.alarm import webhook_secret_warnings
from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.document import Document
from tidelog.shared.model.problems.notification import Notification, NotificationSpec


class NotificationRules(KindRules[Notification, NotificationSpec]):
    def warnings(self, plan: Plan, document: Document, spec: NotificationSpec) -> Iterator[Finding]:
        return webhook_secret_warnings(plan, document.namespace, "spec", spec.webhook)
