from tidelog.services.alarms.rules import RULES
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import ALARMS
from tidelog.shared.runtime.runtime import Runtime


def build(backend: Backend) -> Runtime:
    return Runtime(ALARMS, RULES, backend)
