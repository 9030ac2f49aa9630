"""What is wrong according to an alarm, or with it."""

from collections.abc import Iterator

from tidelog.shared.messages.samples import EC2_NAMESPACE, OWN_NAMESPACE
from tidelog.shared.model.alarms.alarm import Alarm, AlarmSpec, BaseAlarm, Evaluation
from tidelog.shared.model.alarms.composite import Composite
from tidelog.shared.model.base import Target
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.problems.problem import Symptom, inconclusive
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.problems.commands import command

_ONLY_WITH_REQUESTS = {"error_rate", "latency"}


def of_alarm(world: World, alarm: BaseAlarm) -> Iterator[Symptom]:
    fires = alarm.state == "ALARM" and _needs_attention(world, alarm)
    if fires:
        about = alarm.spec.alarm_description.strip()
        message = f"It is in ALARM: {alarm.reason}. {about}".strip()
        why = command("why", alarm.ref)
        yield Symptom("AlarmFiring", message, why, alarm.changed_by or alarm.because)
    if isinstance(alarm, Alarm) and _lacks_data(alarm) and not _is_idle(world, alarm):
        message = f"It cannot evaluate {alarm.spec.series}: {alarm.reason}."
        # A new alarm's first period has yet to end.
        patience = 0 if alarm.changed_by else alarm.spec.period
        describe = command("describe", alarm.ref)
        symptom = Symptom("MetricMissing", message, describe, alarm.because, patience)
        yield inconclusive("MetricMissing") if fires else symptom


def _needs_attention(world: World, alarm: BaseAlarm) -> bool:
    """Not if it only scales, or only feeds a composite alarm."""
    if actions := alarm.spec.all_actions:
        return any(action.webhook for action in actions)
    return not world.referrers(Composite, alarm)


def _lacks_data(alarm: Alarm) -> bool:
    if alarm.spec.treat_missing_data == "notBreaching":
        return False  # It expects silence.
    last = alarm.evaluation
    if isinstance(last, Evaluation):
        return not (last.datapoints or last.too_few_samples)
    return last is None


def _is_idle(world: World, alarm: Alarm) -> bool:
    """Whether it watches a built-in metric that has no data for a good reason."""
    spec = alarm.spec
    namespace = spec.dimensions.get("namespace", "default")
    if spec.namespace == OWN_NAMESPACE and spec.metric_name in _ONLY_WITH_REQUESTS:
        service = Target("Service", spec.dimensions.get("service", ""))
        return world.find(Service, namespace, service) is not None
    workload = world.find(Workload, namespace, _measured_workload(spec))
    return workload is not None and not workload.size.desired


def _measured_workload(spec: AlarmSpec) -> Target:
    if spec.namespace == EC2_NAMESPACE:
        return Target("AutoScalingGroup", spec.dimensions.get("AutoScalingGroupName", ""))
    kind, _, name = spec.dimensions.get("workload", "").partition("/")
    return Target(kind, name)


def of_scaling_alarms(world: World, workload: Workload) -> Iterator[Symptom]:
    """Whether an alarm keeps asking for more pods than a simple or step policy may add."""
    size = workload.size
    for policy in world.referrers(Policy, workload):
        limits = [limit for limit in (size.maximum, policy.spec.max_replicas) if limit is not None]
        if not limits or size.desired < min(limits) or not _adds_pods(policy, size.desired):
            continue
        for alarm in world.referrers(BaseAlarm, policy):
            actions = alarm.spec.actions("ALARM") if alarm.state == "ALARM" else ()
            if any(action.means(policy.name, policy.spec.target) for action in actions):
                pods = count(size.desired, "pod")
                message = f"It is at its maximum of {pods}, and {alarm.ref} asks for more."
                yield Symptom("AtMaximum", message, command("why", workload.ref), alarm.because)
                return


def _adds_pods(policy: Policy, size: int) -> bool:
    spec = policy.spec
    steps = [step.scaling_adjustment for step in spec.step_adjustments]
    amounts = steps or [spec.scaling_adjustment or 0]
    neutral = size if spec.adjustment_type == "ExactCapacity" else 0
    return min(amounts) >= neutral < max(amounts) and spec.enabled and not policy.is_dry_run
