"""ReplicaSet and Deployment."""

import re
from typing import Literal, Self

from tidelog.shared.manifests.metadata import Body
from tidelog.shared.manifests.report import Place, quote
from tidelog.shared.manifests.values import integer, is_number, read, text
from tidelog.shared.manifests.walk import ignored, rules
from tidelog.shared.model.base import Value
from tidelog.shared.model.selector import Selector
from tidelog.shared.model.template import PodTemplate
from tidelog.shared.model.workloads import DeploymentSpec, GroupSpec, Resize, RollingUpdate


class _Replicas(Value, kw_only=True):
    replicas: int | None = None
    selector: Selector
    template: PodTemplate
    min_ready_seconds: int = 0


def _check_replicas(spec: _Replicas, at: Place) -> None:
    labels = spec.template.metadata.labels
    if not spec.selector.matches(labels):
        listed = ",".join(f"{key}={value}" for key, value in sorted(labels.items())) or "none"
        at["selector"].error(
            f"{spec.selector} does not match the template's labels ({listed}). Make them agree"
        )
    if spec.template.spec.restart_policy != "Always":
        at["template"]["spec"]["restartPolicy"].error("must be Always here. Remove it")


rules(_Replicas, finish=_check_replicas)


class ReplicaSet(Body):
    spec: _Replicas

    def to_spec(self) -> GroupSpec:
        spec = self.spec
        return GroupSpec(
            template=spec.template,
            selector=spec.selector,
            size=Resize(desired=spec.replicas),
            min_ready_seconds=spec.min_ready_seconds,
        )

    @classmethod
    def from_spec(cls, spec: GroupSpec) -> Self:
        assert spec.selector
        assert spec.template
        return cls(
            _Replicas(
                replicas=spec.size.desired,
                selector=spec.selector,
                template=spec.template,
                min_ready_seconds=spec.min_ready_seconds,
            )
        )


class _Strategy(Value):
    type: Literal["RollingUpdate", "Recreate"] = "RollingUpdate"
    rolling_update: RollingUpdate | None = None


class _DeploymentFields(_Replicas, kw_only=True):
    strategy: _Strategy = _Strategy()
    revision_history_limit: int = 10
    paused: bool = False


class Deployment(Body):
    spec: _DeploymentFields

    def to_spec(self) -> DeploymentSpec:
        spec = self.spec
        rolls = spec.strategy.type == "RollingUpdate"
        return DeploymentSpec(
            template=spec.template,
            selector=spec.selector,
            size=Resize(desired=spec.replicas),
            min_ready_seconds=spec.min_ready_seconds,
            rolling_update=(spec.strategy.rolling_update or RollingUpdate()) if rolls else None,
            revision_history_limit=spec.revision_history_limit,
            paused=spec.paused,
        )

    @classmethod
    def from_spec(cls, spec: DeploymentSpec) -> Self:
        rolling = spec.rolling_update
        return cls(
            _DeploymentFields(
                replicas=spec.size.desired,
                selector=spec.selector,
                template=spec.template,
                min_ready_seconds=spec.min_ready_seconds,
                strategy=_Strategy("RollingUpdate" if rolling else "Recreate", rolling),
                revision_history_limit=spec.revision_history_limit,
                paused=spec.paused,
            )
        )


def _pods_or_percent(at: Place) -> int | str:
    if re.fullmatch(r"[0-9]{1,9}%", text(at)):
        return f"{int(at.text[:-1])}%"
    if at.node.quoted or not is_number(at):
        raise ValueError(
            f"{quote(at.text)} is not allowed. Write a number without quotes, or a percentage: 25%"
        )
    return integer()(at)


def _check_rolling_update(limits: RollingUpdate, at: Place) -> None:
    unavailable = limits.max_unavailable
    if isinstance(unavailable, str) and int(unavailable[:-1]) > 100:
        at["maxUnavailable"].error(f"{unavailable} is more than all the pods. Write at most 100%")
    if {limits.max_surge, unavailable} <= {0, "0%"}:
        at["maxUnavailable"].error("is 0 and so is maxSurge, so no pod could change. Raise one")


def _check_strategy(strategy: _Strategy, at: Place) -> None:
    if strategy.type == "Recreate" and strategy.rolling_update:
        at["rollingUpdate"].error("does not go with the type Recreate. Remove one of them")


def _check_deployment(spec: _DeploymentFields, at: Place) -> None:
    _check_replicas(spec, at)
    deadline = at["progressDeadlineSeconds"]
    if deadline.given and read(deadline, integer()) <= spec.min_ready_seconds:
        deadline.error(f"must be above minReadySeconds ({spec.min_ready_seconds}). Raise it")


rules(
    RollingUpdate,
    {"maxSurge": _pods_or_percent, "maxUnavailable": _pods_or_percent},
    finish=_check_rolling_update,
)
rules(_Strategy, finish=_check_strategy)
rules(
    _DeploymentFields,
    # A server fills in 600.
    others=ignored("progressDeadlineSeconds", "a stalled rollout is not reported yet", unless=600),
    finish=_check_deployment,
)
