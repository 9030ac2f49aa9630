"""ScalingPolicy: simple, step, target tracking and forecast."""

import math
from collections.abc import Iterator

from tidelog.services.gateway.views.kinds.autoscaler import (
    ScalerView,
    adjustment_text,
    change_text,
    find_target,
    last_decision_findings,
    metric_lines,
    summary,
)
from tidelog.services.gateway.views.page import Page, field, listed, optional
from tidelog.services.gateway.views.view import Cells, Finding, Json
from tidelog.services.replay.history import History
from tidelog.shared.model.alarms.alarm import BaseAlarm
from tidelog.shared.model.common.formatting import age, duration, timestamp
from tidelog.shared.model.scaling.forecast import ForecastConfiguration
from tidelog.shared.model.scaling.policy import Policy, PolicySpec, StepAdjustment
from tidelog.shared.model.scaling.steps_and_reasons import Forecasted
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World


class ScalingPolicyView(ScalerView[Policy]):
    def live_spec(self) -> Json:
        return {"policyType": self.resource.spec.policy_type}

    def row(self) -> tuple[Cells, Cells]:
        policy, spec = self.resource, self.resource.spec
        return {"TARGET": spec.target, "ADJUSTMENT": summary(policy)}, {
            "COOLDOWN": None if spec.cooldown is None else duration(spec.cooldown),
            "ENABLED": str(spec.enabled).lower(),
            "DRY-RUN": str(policy.is_dry_run).lower(),
        }

    def spec_lines(self) -> Page:
        world, policy = self.world, self.resource
        spec = policy.spec
        lines = [
            field(
                "Target",
                spec.target if find_target(world, policy) else f"{spec.target} (not found)",
            ),
            field("Type", spec.policy_type),
        ]
        if spec.forecast:
            lines += [*metric_lines(policy), *_forecast_lines(policy, spec.forecast)]
        elif spec.metric_targets:
            pace = spec.scaling_behavior.scale_down
            window = f"after {duration(pace.stabilization_window_seconds)} below the target"
            scale_in = "disabled" if pace.select_policy == "Disabled" else window
            lines += [*metric_lines(policy), field("Scale In", scale_in)]
        else:
            lines.append(field("Adjustment", f"{adjustment_text(spec)} ({spec.adjustment_type})"))
        if spec.step_adjustments:
            lines += listed("Steps", (_step(spec, step) for step in spec.step_adjustments))
        simple = spec.policy_type == "SimpleScaling"
        wait = spec.cooldown if simple else spec.estimated_instance_warmup
        waits = "the target's default" if wait is None else duration(wait)
        alarms = (
            f"{alarm.name} ({alarm.state})"
            for alarm in world.referrers(BaseAlarm, policy)
            if any(action.means(policy.name, spec.target) for action in alarm.spec.all_actions)
        )
        return [
            *lines,
            *optional("Min Adjustment Magnitude", spec.min_adjustment_magnitude),
            *optional("Min Replicas", spec.min_replicas is not None and str(spec.min_replicas)),
            *optional("Max Replicas", spec.max_replicas),
            *([] if spec.forecast else [field("Cooldown" if simple else "Warm-Up", waits)]),
            field("Enabled", spec.enabled),
            *([] if spec.metric_targets else listed("Alarms", alarms)),
        ]

    def target_findings(self, target: Workload, history: History) -> Iterator[Finding]:
        if self.resource.spec.enabled:
            yield from super().target_findings(target, history)
        else:
            yield Finding(self.resource, "Disabled", "Is disabled.")

    def trigger_findings(self, history: History) -> Iterator[Finding]:
        """Alarms trigger a simple or step policy, and metrics a target tracking one."""
        if self.resource.spec.metric_targets:
            yield from super().trigger_findings(history)
        else:
            yield from _alarm_findings(self.world, self.resource)
            yield from last_decision_findings(self.resource, history)


def _forecast_lines(policy: Policy, configuration: ForecastConfiguration) -> Page:
    steps = policy.live.steps if policy.live else ()
    live = next((step.forecast for step in steps if isinstance(step, Forecasted)), None)
    delay = "learned from its pods"
    if configuration.start_delay is not None:
        delay = duration(configuration.start_delay)
    elif live:
        delay = f"{duration(live.start_delay)} ({delay})"
    return [
        field("Short At Most", configuration.short_at_most),
        field("Start Delay", delay),
        *optional("History", live and age(60 * live.minutes)),
    ]


def _step(spec: PolicySpec, step: StepAdjustment) -> str:
    change = change_text(spec, step.scaling_adjustment)
    lower, upper = f"{step.lower:+.15g}", f"{step.upper:+.15g}"
    if math.isinf(step.lower):
        bounds = "Any distance" if math.isinf(step.upper) else f"{upper} or less"
    else:
        bounds = f"{lower} or more" if math.isinf(step.upper) else f"{lower} to {upper}"
    return f"{bounds} from the threshold: {change}"


def _alarm_findings(world: World, policy: Policy) -> Iterator[Finding]:
    has_alarm = False
    for alarm in world.referrers(BaseAlarm, policy):
        spec = alarm.spec
        by_state = {
            "ALARM": spec.alarm_actions,
            "OK": spec.ok_actions,
            "INSUFFICIENT_DATA": spec.insufficient_data_actions,
        }
        states = [
            state
            for state, actions in by_state.items()
            if any(action.means(policy.name, policy.spec.target) for action in actions)
        ]
        if not states:
            continue
        has_alarm, since = True, timestamp(alarm.changed_at or alarm.created)
        message = f"In {alarm.state} since {since} ({alarm.reason})"
        if not spec.actions_enabled:
            yield Finding(alarm, "ActionsDisabled", f"{message}, and its actions are disabled.")
        elif alarm.state in states:
            message += f", so it triggers {policy.ref}."
            yield Finding(alarm, "Firing", message, obstacle=False)
        else:
            message += f". It triggers {policy.ref} only in {' or '.join(states)}."
            no_data = alarm.state == "INSUFFICIENT_DATA"
            yield Finding(alarm, "NoData" if no_data else "NotFiring", message, obstacle=no_data)
    if not has_alarm:
        yield Finding(policy, "NoAlarm", "No alarm triggers it, so only `execute` runs it.")
