"""The ratio rule: what one metric asks for. Target tracking and the HPA share it.

In short it is ceil(pods x value / target). The rest keeps it from acting on what it does not know.
"""

from collections import defaultdict
from dataclasses import dataclass
from math import ceil
from typing import Literal

from tidelog.shared.model.base import Instant, Number, Uid
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.scaling.metric_targets import Aim, Behavior, Measure, is_ready
from tidelog.shared.model.scaling.steps_and_reasons import Tracked, Unmeasured

Usage = list[tuple[Pod, float]]


@dataclass(frozen=True)
class Fleet:
    """The target, as the rule sees it."""

    size: int
    """Less the pods in warm-up."""
    pods: list[Pod]
    """The active ones, of every version, less those in warm-up."""
    since_change: float = float("inf")
    """Seconds since a policy last changed the size."""


def propose(
    aim: Aim, measure: Measure, fleet: Fleet, paces: Behavior, now: Instant
) -> Tracked | Unmeasured:
    if aim.is_per_pod:
        return _over_pods(aim, measure, fleet, paces, now)
    if measure.value is None:
        return Unmeasured(fleet.size, aim, measure.problem or "it has no recent sample")
    value, size = max(0.0, measure.value), fleet.size
    if aim.basis == "Value":
        pods = min(size, sum(is_ready(pod, now) for pod in fleet.pods))
        if size and not pods:
            return Unmeasured(size, aim, "no pod is ready and warm")
        ratio = _divide(value, aim.target)
        wish = ceil(ratio * (pods or 1))
    else:
        pods, wish = size, ceil(_divide(value, aim.target))
        value, ratio = value / (size or 1), _divide(value, aim.target * (size or 1))
    kept: Literal["", "tolerance", "noise", "settling", "stale"] = ""
    if size:
        kept = _steady(ratio, measure.doubt, paces)
        # Such a value falls only as pods take effect. Acting on it again now would count it twice.
        if not kept and aim.basis == "Value":
            if fleet.since_change < aim.period:
                kept = "settling"
            elif _is_stale(measure, fleet, now):
                kept = "stale"
    return Tracked(size if kept else wish, aim, Number(value), pods, 0, measure.doubt, kept)


def _over_pods(
    aim: Aim, measure: Measure, fleet: Fleet, paces: Behavior, now: Instant
) -> Tracked | Unmeasured:
    size, pods = fleet.size, fleet.pods
    if problem := _misfit(aim, pods):
        return Unmeasured(size, aim, problem)
    serving = [pod for pod in pods if aim.applies_to(pod, now)]
    measured: Usage = [(pod, measure.pods[pod.uid]) for pod in serving if pod.uid in measure.pods]
    if not measured:
        waiting = "no pod has a sample yet" if serving else "no pod is ready and warm"
        return Unmeasured(size, aim, (serving and measure.problem) or waiting)

    # In a rollout there are more pods than the size. It is the size that has to bear their total.
    surplus = max(1, len(pods) / size)
    value = _value(aim, measured)
    ratio, included = _divide(value, aim.target), measured
    rising = ratio * surplus > 1
    # The pods that were not measured are taken to be whatever speaks against the change.
    if rising:
        included = measured + [(pod, 0) for pod in _others(pods, measured)]
    else:
        included = measured + [(pod, _full(aim, pod)) for pod in _others(serving, measured)]
    cautious = _divide(_value(aim, included), aim.target)
    wish = ceil(cautious * len(included))

    kept: Literal["", "tolerance", "noise", "left out", "surplus", "stale"]
    kept = _steady(ratio * surplus, measure.doubt, paces)
    reversed_ = rising != (cautious * surplus > 1) or (wish < size if rising else wish > size)
    if not kept and (reversed_ or _steady(cautious * surplus, measure.doubt, paces)):
        kept = "left out"
    # Every pod costs something even when idle, and a rollout's extra ones must not look like load.
    if not kept and rising and surplus > 1 and not _overloads_a_version(aim, measured, paces):
        kept = "surplus"
    # The pods that are left have taken on the others' load, and have yet to say so.
    if not kept and not rising and _is_stale(measure, fleet, now):
        kept = "stale"
    each = sum(used for _, used in measured) / len(measured)
    return Tracked(
        size if kept else wish,
        aim,
        Number(value),
        len(measured),
        left_out=len(pods) - len(measured),
        doubt=measure.doubt,
        kept=kept,
        each=Number(each) if aim.basis == "Utilization" else None,
    )


def _is_stale(measure: Measure, fleet: Fleet, now: Instant) -> bool:
    return measure.sampled is not None and fleet.since_change < now - measure.sampled


def _misfit(aim: Aim, pods: list[Pod]) -> str:
    for pod in pods:
        containers = [c for c in pod.template.spec.containers if aim.container in {"", c.name}]
        if not containers:
            return f"{pod.ref} has no container {aim.container}"
        if aim.basis == "Utilization" and not aim.whole(pod):
            bare = next(c.name for c in containers if not c.resources.request(aim.name))
            return f"the container {bare} has no {aim.name} request; give it resources.requests"
    return ""


def _others(pods: list[Pod], measured: Usage) -> list[Pod]:
    known = {pod.uid for pod, _ in measured}
    return [pod for pod in pods if pod.uid not in known]


def _full(aim: Aim, pod: Pod) -> float:
    whole = aim.whole(pod) if aim.basis == "Utilization" else 0
    return max(whole, aim.target_for(pod))


def _value(aim: Aim, usage: Usage) -> float:
    """The average, or a utilization in whole percent."""
    total = max(0, sum(used for _, used in usage))
    if aim.basis != "Utilization":
        return total / len(usage)
    return int(round(100 * total / sum(aim.whole(pod) for pod, _ in usage), 3))


def _divide(value: float, target: float) -> float:
    """In whole billionths, or 0.9 / 0.3 would be a little over 3, and ask for 4."""
    return round(value * 1e9) / max(1, round(target * 1e9))


def _steady(ratio: float, doubt: float, paces: Behavior) -> Literal["", "tolerance", "noise"]:
    low, high = 1 - paces.scale_down.tolerance, 1 + paces.scale_up.tolerance
    if low <= ratio <= high:
        return "tolerance"
    return "noise" if ratio * (1 - doubt) <= high and ratio * (1 + doubt) >= low else ""


def _overloads_a_version(aim: Aim, measured: Usage, paces: Behavior) -> bool:
    versions: dict[Uid | None, Usage] = defaultdict(list)
    for pod, used in measured:
        versions[pod.owner.uid if pod.owner else None].append((pod, used))
    busiest = max(_value(aim, usage) for usage in versions.values())
    return _divide(busiest, aim.target) > 1 + paces.scale_up.tolerance
