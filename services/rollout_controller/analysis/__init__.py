"""AnalysisRuns, from creation to verdict. ../analysis_gates.py decides when a Rollout has one."""

from tidelog.services.rollout_controller.analysis.new_run import start
from tidelog.services.rollout_controller.analysis.rules import decide, handles, stop, to_reconcile

__all__ = ["decide", "handles", "start", "stop", "to_reconcile"]
