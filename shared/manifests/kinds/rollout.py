"""Argo's Rollout."""

from datetime import datetime
from typing import Any, Self

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.deployment import check_deadline
from tidelog.shared.manifests.kinds.replica_set import check_template
from tidelog.shared.manifests.kinds.rollout_strategies import write_strategy
from tidelog.shared.manifests.metadata import Body, dns_name
from tidelog.shared.manifests.struct_reader import read_struct, rules
from tidelog.shared.manifests.values import choice, text
from tidelog.shared.model.base import Value
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL
from tidelog.shared.model.workloads.deployment import NO_TEMPLATE, DeploymentSpec, WorkloadRef
from tidelog.shared.model.workloads.group import Resize
from tidelog.shared.model.workloads.strategies import BlueGreen, Canary


class _Strategies(Value):
    canary: Canary | None = None
    blue_green: BlueGreen | None = None


class _Window(Value):
    revisions: int = 0


class _RunHistory(Value):
    successful_run_history_limit: int = 5
    unsuccessful_run_history_limit: int = 5


class _RolloutFields(Value, kw_only=True):
    replicas: int | None = None
    selector: Selector | None = None
    template: PodTemplate | None = None
    workload_ref: WorkloadRef | None = None
    strategy: Any
    """A Canary or a BlueGreen when read, and plain data when written."""
    min_ready_seconds: int = 0
    revision_history_limit: int = 10
    progress_deadline_seconds: int = 600
    progress_deadline_abort: bool = False
    paused: bool | None = None
    restart_at: str | None = None
    rollback_window: _Window | None = None
    analysis: _RunHistory = _RunHistory()


class Rollout(Body):
    spec: _RolloutFields

    def to_spec(self) -> DeploymentSpec:
        spec = self.spec
        return DeploymentSpec(
            template=spec.template or NO_TEMPLATE,
            selector=spec.selector or Selector(),
            workload_ref=spec.workload_ref,
            strategy=spec.strategy,
            size=Resize(desired=spec.replicas),
            min_ready_seconds=spec.min_ready_seconds,
            revision_history_limit=spec.revision_history_limit,
            progress_deadline_seconds=spec.progress_deadline_seconds,
            progress_deadline_abort=spec.progress_deadline_abort,
            paused=spec.paused,
            restart_at=None if spec.restart_at is None else _instant(spec.restart_at),
            rollback_window=spec.rollback_window.revisions if spec.rollback_window else 0,
            successful_runs_kept=spec.analysis.successful_run_history_limit,
            unsuccessful_runs_kept=spec.analysis.unsuccessful_run_history_limit,
        )

    @classmethod
    def from_spec(cls, spec: DeploymentSpec) -> Self:
        assert isinstance(spec.strategy, Canary | BlueGreen)
        restart = spec.restart_at
        return cls(
            _RolloutFields(
                replicas=spec.size.desired,
                selector=None if spec.selector == Selector() else spec.selector,
                template=None if spec.workload_ref else spec.template,
                workload_ref=spec.workload_ref,
                strategy=write_strategy(spec.strategy),
                min_ready_seconds=spec.min_ready_seconds,
                revision_history_limit=spec.revision_history_limit,
                progress_deadline_seconds=spec.progress_deadline_seconds,
                progress_deadline_abort=spec.progress_deadline_abort,
                paused=spec.paused,
                restart_at=None if restart is None else timestamp(restart, "milliseconds"),
                rollback_window=_Window(spec.rollback_window) if spec.rollback_window else None,
                analysis=_RunHistory(spec.successful_runs_kept, spec.unsuccessful_runs_kept),
            )
        )


def _instant(time: str) -> float:
    return round(datetime.fromisoformat(time).timestamp(), 3)


def _time(at: Place) -> str:
    try:
        time = datetime.fromisoformat(text(at))
    except ValueError:
        time = None
    if time is None or time.tzinfo is None or not 1970 < time.year < 9999:
        raise ValueError(f"{quote(at.text)} is not a time. Write it as 2030-01-31T09:00:00Z")
    return at.text


def _strategy(at: Place) -> Canary | BlueGreen:
    given = read_struct(_Strategies, at)
    strategy = given.canary or given.blue_green
    if strategy is None or (given.canary and given.blue_green):
        raise ValueError("needs one of canary and blueGreen. `canary: {}` is a rolling update")
    return strategy


def _check_rollout(spec: _RolloutFields, at: Place) -> None:
    check_deadline(spec.progress_deadline_seconds, spec.min_ready_seconds, at)
    if spec.workload_ref and spec.template:
        at["template"].error("does not go with workloadRef. Remove one of them")
    elif spec.template and spec.selector:
        check_template(spec.selector, spec.template, at)
    elif not spec.workload_ref:
        at["selector" if spec.template else "template"].error("is required. Add it")
    selector = spec.selector or Selector()
    fixed = {
        ROLLOUT_HASH_LABEL,
        *selector.match_labels,
        *(r.key for r in selector.match_expressions),
    }
    for key in sorted(fixed & {key for role in spec.strategy.roles for key in role.labels}):
        at["strategy"].error(f"gives pods the label {key}, which they are selected by. Use another")


rules(
    WorkloadRef,
    {
        "name": dns_name,
        "kind": choice("Deployment", unsupported=("ReplicaSet", "PodTemplate")),
        "apiVersion": choice("apps/v1"),
    },
)
rules(_RolloutFields, {"strategy": _strategy, "restartAt": _time}, finish=_check_rollout)
