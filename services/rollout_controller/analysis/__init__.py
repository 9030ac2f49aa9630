"""Analysis runs. A Rollout starts and stops them, and reads their phase. The rest is done here."""

from tidelog.services.rollout_controller.analysis.rules import concerns, decide, stop, wakes
from tidelog.services.rollout_controller.analysis.starting import start

__all__ = ["concerns", "decide", "start", "stop", "wakes"]
