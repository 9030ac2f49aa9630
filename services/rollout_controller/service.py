from tidelog.services.rollout_controller.rules import RULES
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import ROLLOUT_CONTROLLER
from tidelog.shared.runtime.runtime import Runtime


def build(backend: Backend) -> Runtime:
    return Runtime(ROLLOUT_CONTROLLER, RULES, backend)
