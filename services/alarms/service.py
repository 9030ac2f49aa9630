from tidelog.services.alarms import posting
from tidelog.services.alarms.deliveries import Courier, Send
from tidelog.services.alarms.rules import RULES
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import ALARMS
from tidelog.shared.runtime.runtime import Runtime


def build(backend: Backend, send: Send = posting.send) -> Runtime:
    return Runtime(ALARMS, RULES, backend, lambda runtime: Courier(runtime, send).run())
