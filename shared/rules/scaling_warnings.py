"""Warnings about scaling configuration that is valid, but probably a mistake.

`apply` gives the world as it is, and `check` an empty one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from math import gcd
from typing import Generic, NamedTuple, TypeVar

from tidelog.shared.model.alarms.alarm import SIGNS, AlarmSpec, BaseAlarm, BaseAlarmSpec
from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.common.formatting import count, duration, in_full
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.answers import Remark
from tidelog.shared.model.scaling.autoscaler import is_dry_run
from tidelog.shared.model.scaling.policy import Policy, PolicySpec, StepAdjustment
from tidelog.shared.model.workloads.group import Workload, WorkloadSpec
from tidelog.shared.model.world import World
from tidelog.shared.rules.flapping import AlarmPolicy, find_flap, is_shared_by_pods

S = TypeVar("S")
S_co = TypeVar("S_co", covariant=True)


class _Part(NamedTuple, Generic[S_co]):
    kind: str
    name: str
    spec: S_co
    document: int | None
    """None for one that is only in the world."""

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class _Call(NamedTuple):
    alarm: _Part[BaseAlarmSpec]
    field: str
    policy: _Part[PolicySpec]

    @property
    def on_breach(self) -> bool:
        return self.field.startswith("spec.alarmActions")


def find_scaling_warnings(documents: Sequence[Document], world: World) -> tuple[Remark, ...]:
    """The warnings for every workload whose scaling the documents affect."""
    remarks: list[Remark] = []
    for namespace in dict.fromkeys(document.namespace for document in documents):
        wiring = _Wiring(documents, world, namespace)
        for target in wiring.targets():
            calls = list(wiring.calls(target))
            remarks += (*_unreachable_steps(calls), *_ineffective_cooldowns(calls))
            if workload := wiring.workload(target):
                remarks += _flaps(calls, workload)
    return tuple(dict.fromkeys(remark for remark in remarks if remark.document is not None))


class _Wiring:
    """Which alarms trigger which policies in a namespace, once the documents are applied."""

    def __init__(self, documents: Sequence[Document], world: World, namespace: str) -> None:
        self._world, self._namespace = world, namespace
        self._workloads: dict[Target, _Part[WorkloadSpec]] = {}
        self._policies: dict[Target, dict[str, _Part[PolicySpec] | None]] = defaultdict(dict)
        self._callers: dict[str, dict[str, _Part[BaseAlarmSpec]]] = defaultdict(dict)
        self._alarms: set[str] = set()
        for index, each in enumerate(documents):
            kind, name, spec = each.kind, each.name, each.spec
            if each.namespace != namespace:
                continue
            if isinstance(spec, WorkloadSpec):
                self._workloads[Target(kind, name)] = _Part(kind, name, spec, index)
            elif isinstance(spec, PolicySpec):
                acts = spec.enabled and not is_dry_run(each.annotations)
                self._policies[spec.target][name] = _Part(kind, name, spec, index) if acts else None
            elif isinstance(spec, BaseAlarmSpec):
                self._alarms.add(name)
                for action in spec.all_actions:
                    self._callers[action.policy][name] = _Part(kind, name, spec, index)

    def targets(self) -> list[Target]:
        called = (policy.spec.target for name in self._callers for policy in self._named(name))
        return list(dict.fromkeys((*self._workloads, *self._policies, *called)))

    def workload(self, target: Target) -> _Part[WorkloadSpec] | None:
        live = self._world.find(Workload, self._namespace, target)
        return self._workloads.get(target, _live(live, live.spec) if live else None)

    def calls(self, target: Target) -> Iterator[_Call]:
        workload = self._world.find(Workload, self._namespace, target)
        policies: dict[str, _Part[PolicySpec] | None] = {
            each.name: _live(each, each.spec)
            for each in (self._world.referrers(Policy, workload) if workload else ())
            if each.spec.enabled and not each.is_dry_run
        }
        for policy in (policies | self._policies.get(target, {})).values():
            if policy is None:  # The documents disable it, or make it a dry run.
                continue
            for alarm in self._callers_of(policy.name):
                for field, action in alarm.spec.fields_of_actions():
                    if alarm.spec.actions_enabled and action.means(policy.name, target):
                        yield _Call(alarm, field, policy)

    def _callers_of(self, policy: str) -> Iterator[_Part[BaseAlarmSpec]]:
        yield from self._callers.get(policy, {}).values()
        named = Target("ScalingPolicy", policy)
        for alarm in self._world.referrers_by_name(BaseAlarm, self._namespace, named):
            if alarm.name not in self._alarms:
                yield _live(alarm, alarm.spec)

    def _named(self, policy: str) -> list[Policy]:
        return self._world.named(Policy, "ScalingPolicy", self._namespace, policy)


def _live(resource: Resource, spec: S) -> _Part[S]:
    return _Part(resource.kind, resource.name, spec, None)


def _remark(message: str, *places: tuple[int | None, str]) -> Remark:
    """A warning, located at the first of these places that is in the applied files."""
    return Remark(message, *next((at for at in places if at[0] is not None), places[0]))


def _flaps(calls: list[_Call], workload: _Part[WorkloadSpec]) -> Iterator[Remark]:
    target, size = Target(workload.kind, workload.name), workload.spec.first_size
    arms = [
        (call, AlarmPolicy(spec, call.policy.spec))
        for call in calls
        if isinstance(spec := call.alarm.spec, AlarmSpec)
        and call.on_breach
        and is_shared_by_pods(spec, target)
    ]
    highs = [each for each in arms if each[1].rises]
    lows = [each for each in arms if not each[1].rises]
    for (high, grows), (low, shrinks) in product(highs, lows):
        if flap := find_flap(grows, shrinks, size):
            unit = "%" if grows.alarm.metric_name == "CPUUtilization" else ""
            over, under = grows.alarm.threshold, shrinks.alarm.threshold
            yield _remark(
                f"{target} will flap: {over:g}{unit} on {count(flap.few, 'pod')} ({high.alarm}) "
                f"becomes {flap.value_after:.3g}{unit} on {flap.many}, "
                f"under the {under:g}{unit} at which {low.alarm} scales it in again. "
                "Move the thresholds further apart, or use smaller steps",
                (low.alarm.document, "spec.threshold"),
                (high.alarm.document, "spec.threshold"),
                (high.policy.document, "spec"),
                (low.policy.document, "spec"),
                (workload.document, "spec"),
            )


def _unreachable_steps(calls: list[_Call]) -> Iterator[Remark]:
    for call in calls:
        policy, alarm = call.policy, call.alarm
        if policy.spec.step_adjustments and not isinstance(alarm.spec, AlarmSpec):
            yield _remark(
                f"no step of {policy} can match for {alarm}, which has no metric to pick one by. "
                "Use a simple policy",
                (alarm.document, f"{call.field}.policy"),
                (policy.document, "spec.stepAdjustments"),
            )
        callers = [each for each in calls if each.policy is policy]
        if call is not callers[0] or not isinstance(alarm.spec, AlarmSpec):
            continue
        when = f"{SIGNS[alarm.spec.comparison_operator]} {in_full(alarm.spec.threshold)}"
        for n, step in enumerate(policy.spec.step_adjustments):
            if not any(_may_reach(each, step) for each in callers):
                edge = step.covers(0) and any(map(_calls_at_threshold, callers))
                exception = ", but at exactly the threshold" if edge else ""
                yield _remark(
                    f"step {n + 1} of {policy} can never match{exception}: "
                    f"{alarm} triggers it when the "
                    f"metric is {when}, and the step is on the other side. "
                    "Its bounds are offsets from the threshold, so mind their signs",
                    (policy.document, f"spec.stepAdjustments[{n}]"),
                    *((each.alarm.document, f"{each.field}.policy") for each in callers),
                )


def _may_reach(call: _Call, step: StepAdjustment) -> bool:
    """Unless all its datapoints breach, an alarm may give a value on either side."""
    spec = call.alarm.spec
    if not isinstance(spec, AlarmSpec):
        return False
    all_breach = spec.breaches_needed == spec.evaluation_periods and spec.evaluation_rule != "Aodh"
    if not (call.on_breach and all_breach and "Than" in spec.comparison_operator):
        return True
    return step.upper > 0 if AlarmPolicy(spec, call.policy.spec).rises else step.lower < 0


def _calls_at_threshold(call: _Call) -> bool:
    spec = call.alarm.spec
    return isinstance(spec, AlarmSpec) and "=" in SIGNS[spec.comparison_operator]


def _ineffective_cooldowns(calls: list[_Call]) -> Iterator[Remark]:
    """A target's simple policies share one cooldown, so every alarm that triggers one counts."""
    simple = [call for call in calls if call.policy.spec.policy_type == "SimpleScaling"]
    if not all(isinstance(call.alarm.spec, AlarmSpec) for call in simple):
        return
    # Evaluations are aligned to the epoch, so no two are closer than this.
    gap = gcd(*(call.alarm.spec.interval for call in simple))
    for call in simple:
        if 0 < (cooldown := call.policy.spec.cooldown or 0) < gap:
            yield _remark(
                f"the cooldown of {call.policy}, {duration(cooldown)}, has no effect unless pods "
                f"take over {duration(gap - cooldown)} to start or stop, as alarms fire at most "
                f"every {duration(gap)}. Make it at least that, or 0",
                (call.policy.document, "spec.cooldown"),
                (call.alarm.document, "spec.period"),
            )
