from tidelog.services.group_manager.heartbeats import monitor_heartbeats
from tidelog.services.group_manager.rules import RULES
from tidelog.shared.backend.interface import Backend
from tidelog.shared.config import GROUP_MANAGER
from tidelog.shared.runtime.runtime import Runtime


def build(backend: Backend) -> Runtime:
    return Runtime(GROUP_MANAGER, RULES, backend, monitor_heartbeats)
