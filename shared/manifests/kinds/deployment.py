"""Deployment, with its RollingUpdate and Recreate strategies."""

import re
from typing import Literal, Self

from msgspec.structs import replace

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.replica_set import ReplicaSetFields, check_template
from tidelog.shared.manifests.metadata import Body
from tidelog.shared.manifests.struct_reader import rules
from tidelog.shared.manifests.values import integer, is_number, text
from tidelog.shared.model.base import Value
from tidelog.shared.model.workloads.deployment import DeploymentSpec
from tidelog.shared.model.workloads.group import Resize
from tidelog.shared.model.workloads.strategies import Canary, Recreate, RollingUpdate


class _Strategy(Value):
    type: Literal["RollingUpdate", "Recreate"] | None = None
    rolling_update: RollingUpdate | None = None


class _DeploymentFields(ReplicaSetFields, kw_only=True):
    strategy: _Strategy | None = None
    revision_history_limit: int = 10
    progress_deadline_seconds: int = 600
    paused: bool | None = None


class Deployment(Body):
    spec: _DeploymentFields

    def to_spec(self) -> DeploymentSpec:
        spec, strategy = self.spec, self.spec.strategy or _Strategy()
        rolls = strategy.type != "Recreate"
        made = DeploymentSpec(
            template=spec.template,
            selector=spec.selector,
            size=Resize(desired=spec.replicas),
            min_ready_seconds=spec.min_ready_seconds,
            strategy=(strategy.rolling_update or RollingUpdate()) if rolls else Recreate(),
            revision_history_limit=spec.revision_history_limit,
            progress_deadline_seconds=spec.progress_deadline_seconds,
            paused=spec.paused,
        )
        is_explicit = rolls and strategy != _Strategy() and made.declares_lone_writer
        return replace(made, explicit_rolling_update=is_explicit)

    @classmethod
    def from_spec(cls, spec: DeploymentSpec) -> Self:
        rolling = spec.strategy if isinstance(spec.strategy, RollingUpdate) else None
        strategy = _Strategy("RollingUpdate" if rolling else "Recreate", rolling)
        # Applying a lone writer's default, spelled out, would ask for an overlap.
        is_implicit = rolling == RollingUpdate() and not spec.explicit_rolling_update
        return cls(
            _DeploymentFields(
                replicas=spec.size.desired,
                selector=spec.selector,
                template=spec.template,
                min_ready_seconds=spec.min_ready_seconds,
                strategy=None if is_implicit and spec.declares_lone_writer else strategy,
                revision_history_limit=spec.revision_history_limit,
                progress_deadline_seconds=spec.progress_deadline_seconds,
                paused=spec.paused,
            )
        )


def pods_or_percent(at: Place) -> int | str:
    if re.fullmatch(r"[0-9]{1,9}%", text(at)):
        return f"{int(at.text[:-1])}%"
    if at.node.quoted or not is_number(at):
        raise ValueError(
            f"{quote(at.text)} is not allowed. Write a number without quotes, or a percentage: 25%"
        )
    return integer()(at)


def check_limits(limits: RollingUpdate | Canary, at: Place) -> None:
    unavailable = limits.max_unavailable
    if isinstance(unavailable, str) and int(unavailable[:-1]) > 100:
        at["maxUnavailable"].error(f"{unavailable} is more than all the pods. Write at most 100%")
    if {limits.max_surge, unavailable} <= {0, "0%"}:
        at["maxUnavailable"].error("is 0 and so is maxSurge, so no pod could change. Raise one")


def _check_strategy(strategy: _Strategy, at: Place) -> None:
    if strategy.type == "Recreate" and strategy.rolling_update:
        at["rollingUpdate"].error("does not go with the type Recreate. Remove one of them")


def check_deadline(deadline: int, min_ready: int, at: Place) -> None:
    if deadline <= min_ready:
        at["progressDeadlineSeconds"].error(
            f"must be above minReadySeconds ({min_ready}). Raise it"
        )


def _check_deployment(spec: _DeploymentFields, at: Place) -> None:
    check_template(spec.selector, spec.template, at)
    check_deadline(spec.progress_deadline_seconds, spec.min_ready_seconds, at)


rules(
    RollingUpdate,
    {"maxSurge": pods_or_percent, "maxUnavailable": pods_or_percent},
    finish=check_limits,
)
rules(_Strategy, finish=_check_strategy)
rules(_DeploymentFields, finish=_check_deployment)
