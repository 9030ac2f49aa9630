"""HorizontalPodAutoscaler, and what it has in common with ScalingPolicy."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Literal, TypeVar

from tidelog.services.gateway.views.page import Page, field, indent, listed, table
from tidelog.services.gateway.views.view import Cells, Finding, Json, View, without_blanks
from tidelog.services.replay.history import History
from tidelog.shared.model.base import Instant, Number
from tidelog.shared.model.common.formatting import age, in_full, timestamp
from tidelog.shared.model.common.quantity import as_quantity
from tidelog.shared.model.events.sizes import Held, WouldScale
from tidelog.shared.model.log import codec
from tidelog.shared.model.scaling.autoscaler import Autoscaler, Scaler
from tidelog.shared.model.scaling.metric_targets import (
    SYNC_PERIOD_SECONDS,
    MetricTarget,
    ScalingRules,
)
from tidelog.shared.model.scaling.policy import Policy, PolicySpec
from tidelog.shared.model.scaling.steps_and_reasons import (
    Bounded,
    Forecasted,
    RateLimited,
    Stabilized,
    Tracked,
    Unmeasured,
    amount,
    resource_amount,
)
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.scale_to_zero import bounds_of

S = TypeVar("S", bound=Scaler)

Condition = tuple[str, bool | Literal["Unknown"], str, str]
"""Type, status, reason and message."""


class ScalerView(View[S]):
    """An HPA or a ScalingPolicy. A target tracking policy is shown much as an HPA is."""

    @staticmethod
    def scalers(_world: World, scaler: S, /) -> list[Scaler]:
        return [scaler]

    def status(self) -> Json:
        world, scaler, now = self.world, self.resource, self.now
        last = scaler.scaled_at and timestamp(scaler.scaled_at)
        shown = without_blanks({"lastScaleTime": last, "heldFor": scaler.held_for})
        if not scaler.spec.metric_targets:
            return shown
        current, desired = _replicas(world, scaler)
        tracked = (
            step for metric in scaler.spec.metric_targets if (step := _tracked(scaler, metric))
        )
        return shown | {
            "currentReplicas": current,
            "desiredReplicas": desired,
            "currentMetrics": [_metric_status(step) for step in tracked],
            "conditions": [
                {"type": kind, "status": str(is_true), "reason": reason, "message": message}
                for kind, is_true, reason, message in conditions(world, scaler, now)
            ],
            "working": codec.plain(scaler.live.steps if scaler.live else ()),
        }

    def page(self) -> Page:
        scaler, lines = self.resource, self.spec_lines()
        if scaler.is_dry_run:
            lines.append(field("Dry Run", "it records what it would do, and does nothing"))
        if scaler.spec.metric_targets:
            rows = conditions(self.world, scaler, self.now)
            lines += listed("Calculation", map(str, scaler.live.steps if scaler.live else ()))
            lines += table("Conditions", ("Type", "Status", "Reason", "Message"), rows)
        return lines

    @abstractmethod
    def spec_lines(self) -> Page:
        """The top of the page."""

    def why_not(self, history: History) -> Iterator[Finding]:
        scaler, target = self.resource, find_target(self.world, self.resource)
        if target is None:
            yield Finding(scaler, "NoTarget", f"There is no {scaler.spec.target}.")
        else:
            yield from self.target_findings(target, history)

    def target_findings(self, target: Workload, history: History) -> Iterator[Finding]:
        """Why it does not resize a target that exists."""
        scaler = self.resource
        if scaler.is_dry_run:
            yield Finding(scaler, "DryRun", "Is in a dry run: it only records what it would do.")
        _, maximum = bounds_of(scaler, target)
        if target.size.desired == maximum and maximum != target.size.maximum:
            yield Finding(scaler, "AtMaximum", f"Allows no more than {target.size.desired}.")
        yield from self.trigger_findings(history)

    def trigger_findings(self, history: History) -> Iterator[Finding]:
        """What its metrics say."""
        scaler = self.resource
        if not scaler.live:
            message = f"Its calculation is not shown: {no_reading(scaler)}."
            yield Finding(scaler, "NoReading", message, obstacle=False)
            yield from last_decision_findings(scaler, history)
            return
        for kind, status, reason, message in conditions(self.world, scaler, self.now):
            # ScalingLimited is an obstacle when it is True, and the others when they are False.
            obstacle = status == (kind == "ScalingLimited") or reason.endswith("Stabilized")
            if obstacle or kind == "ScalingActive":
                yield Finding(scaler, reason, f"{kind} is {status}: {message}.", obstacle)


class HorizontalPodAutoscalerView(ScalerView[Autoscaler]):
    def live_spec(self) -> Json:
        bounds = self.resource.bounds
        return {"minReplicas": bounds.minimum, "maxReplicas": bounds.maximum}

    def row(self) -> tuple[Cells, Cells]:
        scaler = self.resource
        current, _ = _replicas(self.world, scaler)
        return {
            "REFERENCE": scaler.spec.target,
            "TARGETS": summary(scaler),
            "MINPODS": scaler.bounds.minimum,
            "MAXPODS": scaler.bounds.maximum,
            "REPLICAS": current,
        }, {"DRY-RUN": str(scaler.is_dry_run).lower()}

    def spec_lines(self) -> Page:
        world, scaler = self.world, self.resource
        spec, (current, desired) = scaler.spec, _replicas(world, scaler)
        lines = [
            field("Reference", spec.target),
            *metric_lines(scaler),
            field("Min replicas", scaler.bounds.minimum),
            field("Max replicas", scaler.bounds.maximum),
        ]
        if activation := spec.activation:
            lines.append(field("Min replicas while active", activation.min_replicas))
            for name, threshold in activation.thresholds.items():
                lines.append(field("Activation threshold", f"{name} above {in_full(threshold)}"))
        if scaling_behavior := spec.behavior:
            lines.append(["Behavior:"])
            lines += indent(
                [
                    *_behavior_lines("Scale Up", scaling_behavior.scale_up),
                    *_behavior_lines("Scale Down", scaling_behavior.scale_down),
                ]
            )
        return [*lines, field(f"{spec.target.kind} pods", f"{current} current / {desired} desired")]


def summary(scaler: Scaler) -> str:
    if isinstance(scaler, Policy) and not scaler.spec.metric_targets:
        return adjustment_text(scaler.spec)
    return ", ".join(_current_and_target(scaler, metric) for metric in scaler.spec.metric_targets)


def _current_and_target(scaler: Scaler, metric: MetricTarget) -> str:
    text = f"{metric.name}: {_current(scaler, metric)}/{amount(metric, metric.target)}"
    if metric.basis == "AverageValue" and not metric.is_per_pod:
        return f"{text} (avg)"
    return text


def short_description(scaler: Scaler) -> str:
    """A short description, for its target's `describe` page."""
    metric_targets = ", ".join(
        f"{metric} at {amount(metric, metric.target)}" for metric in scaler.spec.metric_targets
    )
    name = scaler.name if isinstance(scaler, Policy) else scaler.ref
    return f"{name} ({metric_targets or summary(scaler)})"


def adjustment_text(spec: PolicySpec) -> str:
    amounts = [step.scaling_adjustment for step in spec.step_adjustments]
    return ",".join(change_text(spec, each) for each in amounts or [spec.scaling_adjustment or 0])


def change_text(spec: PolicySpec, by: int) -> str:
    if spec.adjustment_type == "ExactCapacity":
        return f"={by}"
    return f"{by:+}{'%' if spec.adjustment_type == 'PercentChangeInCapacity' else ''}"


def _tracked(scaler: Scaler, metric: MetricTarget) -> Tracked | None:
    steps = scaler.live.steps if scaler.live else ()
    if scaler.live and steps and isinstance(forecasted := steps[0], Forecasted):
        pods = max(1, scaler.live.start)
        value = forecasted.forecast.load * metric.target / pods
        whole = metric.basis == "Utilization"
        return Tracked(forecasted.size, metric, Number(round(value) if whole else value), pods)
    return next(
        (step for step in steps if isinstance(step, Tracked) and step.metric == metric), None
    )


def _current(scaler: Scaler, metric: MetricTarget) -> str:
    tracked = _tracked(scaler, metric)
    live = scaler.live
    if live and tracked:
        seconds = live.ages[scaler.spec.metric_targets.index(metric)] if live.ages else 0
        stale = f" (stale, {age(seconds)} old)" if seconds > SYNC_PERIOD_SECONDS + 1 else ""
        return amount(metric, tracked.value) + stale
    if live and metric.is_per_pod and not live.start and not live.blocked_by:
        return "<asleep>"  # It has scaled to zero, so there are no pods to measure.
    return "<unknown>"


def find_target(world: World, scaler: Scaler) -> Workload | None:
    return world.find(Workload, scaler.namespace, scaler.spec.target)


def _replicas(world: World, scaler: Scaler) -> tuple[int, int]:
    """The target's current and desired replicas."""
    target = find_target(world, scaler)
    size = target.requested_size.desired if target else 0
    active = sum(pod.active for pod in world.pods_of(target)) if target else 0
    desired = scaler.live.size if scaler.live and scaler.is_dry_run else size
    return min(size, active), desired


def _metric_status(step: Tracked) -> Json:
    metric, figure = (
        step.metric,
        as_quantity(round(step.value if step.each is None else step.each, 3)),
    )
    current: Json = {"value" if metric.basis == "Value" else "averageValue": figure}
    if metric.basis == "Utilization":
        current["averageUtilization"] = int(step.value)
    names = {"name": metric.name} if metric.is_resource else {"metric": {"name": metric.name}}
    source = without_blanks({**names, "container": metric.container, "current": current})
    return {"type": metric.source, metric.source[0].lower() + metric.source[1:]: source}


def no_reading(scaler: Scaler) -> str:
    if scaler.live_requested:
        return "there is no live reading. `tidelog status` shows whether metrics and policy run"
    return "this is the past, and only the readings that led to a decision are kept"


def conditions(world: World, scaler: Scaler, now: Instant) -> Iterator[Condition]:
    """The conditions of a Kubernetes HPA, with the same types and reasons."""
    live, target = scaler.live, scaler.spec.target
    if find_target(world, scaler) is None:
        yield "AbleToScale", False, "FailedGetScale", f"there is no {target}"
        return
    found = "AbleToScale", True, "SucceededGetScale", f"it has found {target}"
    if live is None:
        yield found
        yield (
            "ScalingActive",
            False if scaler.live_requested else "Unknown",
            "NoReading",
            no_reading(scaler),
        )
        return
    if live.blocked_by:
        yield found
        yield "ScalingActive", False, "ScalingDisabled", str(live.blocked_by)
        return
    failed = next((step for step in live.steps if isinstance(step, Unmeasured)), None)
    if failed and live.recommendation == live.start:
        yield found
        yield "ScalingActive", False, f"FailedGet{failed.metric.source}Metric", str(failed)
        return
    just_scaled = scaler.scaled_at is not None and now - scaler.scaled_at < SYNC_PERIOD_SECONDS
    if live.size != live.start and scaler.is_dry_run:
        yield "AbleToScale", True, "DryRun", f"it would set the size to {live.size}"
    elif live.size != live.start or just_scaled:
        yield "AbleToScale", True, "SucceededRescale", f"it has set the size to {live.size}"
    elif held := next((step for step in live.steps if isinstance(step, Stabilized)), None):
        yield "AbleToScale", True, f"Scale{held.direction.title()}Stabilized", str(held)
    else:
        yield "AbleToScale", True, "ReadyForNewScale", "nothing holds it back"
    if live.recommendation is not None:
        winner = [str(step) for step in live.steps if isinstance(step, Tracked | Forecasted)]
        yield "ScalingActive", True, "ValidMetricFound", winner[-1] if winner else "it is asleep"
        yield _scaling_limited(live.steps[-1] if live.steps else None)


def _scaling_limited(last: object) -> Condition:
    match last:
        case RateLimited(direction=direction):
            return "ScalingLimited", True, f"Scale{direction.title()}Limit", str(last)
        case Bounded(bound=bound):
            reason = "TooFewReplicas" if bound == "minimum" else "TooManyReplicas"
            return "ScalingLimited", True, reason, str(last)
    return "ScalingLimited", False, "DesiredWithinRange", "no bound or rate limits it"


def metric_lines(scaler: Scaler) -> Page:
    lines = []
    for metric in scaler.spec.metric_targets:
        name = f'"{metric.name}"' + (f" {{{metric.selector}}}" if str(metric.selector) else "")
        if metric.is_resource:
            within = f' of container "{metric.container}"' if metric.container else ""
            whole = "limit" if metric.of_limit else "request"
            share = f"  (as a percentage of {whole})" if metric.basis == "Utilization" else ""
            name = f"resource {metric.name}{within} on pods{share}"
        elif metric.is_per_pod:
            name += " on pods"
        else:
            name += " (target value)" if metric.basis == "Value" else " (target average value)"
        tracked, current = _tracked(scaler, metric), _current(scaler, metric)
        if tracked and tracked.each is not None:
            current += f" ({resource_amount(metric.name, tracked.each)})"
        lines.append(field(name, f"{current} / {amount(metric, metric.target)}"))
    return [field("Metrics", "( current / target )"), *indent(lines)]


def _behavior_lines(title: str, scaling_rules: ScalingRules) -> Page:
    lines = [
        f"Stabilization Window: {scaling_rules.stabilization_window_seconds:g} seconds",
        f"Select Policy: {scaling_rules.select_policy}",
        "Policies:",
        *(
            f"  - Type: {rate.type}  Value: {rate.value}  Period: {rate.period_seconds} seconds"
            for rate in scaling_rules.policies
        ),
    ]
    return [[f"{title}:"], *indent([[line] for line in lines])]


def last_decision_findings(scaler: Scaler, history: History) -> Iterator[Finding]:
    """Its latest event, if that was a decision to leave the size as it is."""
    for note in history.events(scaler.uid):
        if note.id == scaler.because and note.type in {Held.__name__, WouldScale.__name__}:
            message = f"Its last decision, at {timestamp(note.time)}: {note.message}"
            yield Finding(scaler, note.type, message, obstacle=False)
