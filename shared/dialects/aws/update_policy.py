"""A group's UpdatePolicy attribute."""

import re

from tidelog.shared.dialects.templates.resource import Resource
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.dialects.templates.template import Template
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import BOOLEANS

_ISO_DURATION = re.compile(r"PT((?:\d{1,9}H)?(?:\d{1,9}M)?(?:\d{1,9}S)?)")
_IGNORED = {
    "MinSuccessfulInstancesPercent MinActiveInstancesPercent": "every new pod has to be ready",
    "SuspendProcesses": "a refresh works while the group scales",
}


def update_policy(group: Resource) -> Fields | None:
    """A value that depends on a missing parameter is left out, and so is never asked for."""
    template = group.template

    policies = _section(template, group.at[template.key("UpdatePolicy")])
    replacing = policies.pop("AutoScalingReplacingUpdate", None)
    rolling = policies.pop("AutoScalingRollingUpdate", None)
    for at in policies.values():
        at.warn("is ignored: only a rolling or a replacing update applies here")
    if replacing is not None and _is_true(
        _value(template, _section(template, replacing), "WillReplace")
    ):
        # The group stays, but as with a new one, no pod goes before its replacement is ready.
        return {"minInstancesInService": group.properties.resolve("MaxSize"), "maxBatchSize": 1}
    if rolling is None or not template.expand_optional(rolling).at.given:
        return None
    given = _section(template, rolling)
    pause = _value(template, given, "PauseTime")
    if _is_true(_value(template, given, "WaitOnResourceSignals")):
        pause = None  # It is then only a limit on the wait. A pod's readiness is its signal.
    elif pause is not None and (match := _ISO_DURATION.fullmatch(pause.text)):
        pause = pause.with_value(match[1].lower())
    fields = {
        "minInstancesInService": _value(template, given, "MinInstancesInService"),
        "maxBatchSize": _value(template, given, "MaxBatchSize") or 1,
        "pauseTime": pause,
    }
    reasons = {name: why for names, why in _IGNORED.items() for name in names.split()}
    for name, at in given.items():
        at.warn(f"is ignored: {reasons.get(name, 'a rolling update has no such setting')}")
    return fields


def _section(template: Template, at: Place) -> dict[str, Place]:
    expanded = template.expand_optional(at)
    if expanded.caveats:
        at.warn(f"is left out, as {expanded.why_unusable}")
    return {} if expanded.caveats else dict(template.section(expanded.at))


def _value(template: Template, given: dict[str, Place], name: str) -> Place | None:
    if (at := given.pop(name, None)) is None:
        return None
    if (evaluated := template.evaluate(at)).caveats:
        at.warn(f"is left out, as {evaluated.why_unusable}")
    return template.resolve_optional(at)


def _is_true(at: Place | None) -> bool:
    return at is not None and BOOLEANS.get(at.text.lower(), False)
