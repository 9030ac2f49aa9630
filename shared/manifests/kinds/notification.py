"""Notification."""

from tidelog.shared.manifests.kinds.alarm_actions import webhook_rules
from tidelog.shared.manifests.metadata import SpecBody, dns_name
from tidelog.shared.manifests.struct_reader import rules
from tidelog.shared.manifests.values import choice, list_of
from tidelog.shared.model.problems.notification import (
    NoticePayload,
    NotificationSpec,
    NotificationWebhook,
)
from tidelog.shared.model.problems.problem import REASONS


class Notification(SpecBody):
    spec: NotificationSpec


webhook_rules(NotificationWebhook, NoticePayload)
rules(NotificationSpec, {"reasons": list_of(choice(*REASONS)), "namespaces": list_of(dns_name)})
