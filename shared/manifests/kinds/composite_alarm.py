"""CompositeAlarm, in AWS's field names."""

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds import alarm_actions  # noqa: F401 (for its rules)
from tidelog.shared.manifests.metadata import SpecBody
from tidelog.shared.manifests.struct_reader import refused, rules
from tidelog.shared.manifests.values import text
from tidelog.shared.model.alarms.composite import CompositeSpec
from tidelog.shared.model.alarms.composite_rule import parse


class CompositeAlarm(SpecBody):
    spec: CompositeSpec


def _alarm_rule(at: Place) -> str:
    rule = " ".join(text(at).split())
    parse(rule)
    return rule


rules(
    CompositeSpec,
    {"alarmRule": _alarm_rule},
    others=refused(
        "actionsSuppressor actionsSuppressorWaitPeriod actionsSuppressorExtensionPeriod",
        "Add `AND NOT ALARM(name)` to the rule",
    ),
)
