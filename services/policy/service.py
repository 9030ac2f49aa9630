from tidelog.services.policy.rules import RULES
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import POLICY
from tidelog.shared.runtime.runtime import Runtime


def build(backend: Backend) -> Runtime:
    return Runtime(POLICY, RULES, backend)
