from tidelog.services.alarms import webhook_http
from tidelog.services.alarms.rules import RULES
from tidelog.services.alarms.webhook_sender import Send, WebhookSender
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import ALARMS
from tidelog.shared.runtime.runtime import Runtime


def build(backend: Backend, send: Send = webhook_http.send) -> Runtime:
    return Runtime(ALARMS, RULES, backend, lambda runtime: WebhookSender(runtime, send).run())
