"""Maps a Ceilometer or Gnocchi meter, and its tag filters, to a Tidelog series."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tidelog.shared.dialects.aws.series import publish_command
from tidelog.shared.dialects.heat.groups import Group
from tidelog.shared.dialects.heat.policies import Policy
from tidelog.shared.dialects.heat.template import Heat
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.values import number, read
from tidelog.shared.messages.samples import EC2_NAMESPACE, OWN_NAMESPACE
from tidelog.shared.model.common.arns import local_name

CPU_TIME = "rate of cpu"
"""Gnocchi's `cpu` counts nanoseconds, and with `rate:mean` gives those of one period."""

_PREFIXES = re.compile(r"^(?:metadata\.)?(?:metering\.|user_metadata\.)?")
_NOT_TAGS = {"project_id", "user_id"}


class _BuiltIn(NamedTuple):
    name: str
    scale: float = 1
    """Multiplies a value in the meter's unit to give the series' unit."""


_BUILT_IN = {
    **dict.fromkeys(("cpu_util", "cpu.util", "CPUUtilization"), _BuiltIn("CPUUtilization")),
    **dict.fromkeys(("memory.usage", "memory.resident"), _BuiltIn("memory", 2**20)),
    **dict.fromkeys(
        ("memory_util", "memory.util", "mem_util", "MemoryUtilization"),
        _BuiltIn("memory_utilization"),
    ),
    CPU_TIME: _BuiltIn("cpu", 1e-9),
}


class Meter(NamedTuple):
    at: Place
    """The meter's name."""
    tags: dict[str, str]
    namespace: str = "default"


def strip_tag_prefixes(tags: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Strip the prefixes that Nova, Ceilometer and Gnocchi each put on a tag's name."""
    pairs = ((_PREFIXES.sub("", key), value) for key, value in tags)
    return {key: value for key, value in pairs if key not in _NOT_TAGS}


def with_series(template: Heat, meter: Meter, spec: Fields, actions: list[Fields]) -> Fields:
    """An alarm's spec, with its series added and its threshold in that series' unit."""
    built_in = _BUILT_IN.get(meter.at.text)
    if not (built_in and (group := _group(template, meter, actions))):
        name = "cpu" if meter.at.text == CPU_TIME else meter.at.text
        why = "its tags pick out no group of this stack, so it " if built_in else ""
        command = publish_command(meter.namespace, name, meter.tags)
        meter.at.warn(f"{why}has no data here unless you feed it: {command}")
        series = {"metricName": meter.at.with_value(name or None), "dimensions": meter.tags}
        return spec | series | {"namespace": meter.namespace}
    if _text(spec.get("statistic")) in {"Sum", "SampleCount"}:
        meter.at.warn("has a sample each second for each pod, so check the threshold of its sum")
    name, scale = built_in
    if meter.at.text == CPU_TIME:
        scale /= int(_text(spec["period"]))
    if scale != 1:
        threshold = spec["threshold"]
        spec = spec | {"threshold": threshold.with_value(f"{read(threshold, number) * scale:.12g}")}
    if name == "CPUUtilization":
        series = {"namespace": EC2_NAMESPACE, "dimensions": {"AutoScalingGroupName": group}}
    else:
        series = {
            "namespace": OWN_NAMESPACE,
            "dimensions": {"workload": f"AutoScalingGroup/{group}"},
        }
    return spec | series | {"metricName": name, "unit": None}


def _text(value: object) -> str:
    return value.text if isinstance(value, Place) else str(value)


def _group(template: Heat, meter: Meter, actions: list[Fields]) -> str:
    """The group whose members have the meter's tags. If several do, the one the alarm scales."""
    names = [
        group.manifest_name
        for group in template.all(Group)
        if not group.why_skipped
        and meter.tags.items() <= strip_tag_prefixes(group.tags().items()).items()
    ]
    if not names:
        return local_name(meter.tags.get("AutoScalingGroupName", ""))
    called = {action.get("policy") for action in actions}
    scaled = {
        p.property_text(p.group_property) for p in template.all(Policy) if p.manifest_name in called
    }
    name = next((name for name in names if name in scaled), names[0])
    if len(names) > 1 or not meter.tags:
        meter.at.warn(f"is read from {quote(name)} alone, though no tag limits it to that group")
    return name
