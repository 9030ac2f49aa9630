"""What can be wrong with an alarm, given the world."""

from collections.abc import Iterator

from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.alarms.alarm import BaseAlarmSpec
from tidelog.shared.model.alarms.composite import ALARM_KINDS, CompositeSpec
from tidelog.shared.model.base import Target
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.log.inputs import Document
from tidelog.shared.model.scaling.policy import PolicySpec


def errors(plan: Plan, document: Document, spec: BaseAlarmSpec) -> Iterator[Finding]:
    namespace = document.namespace
    for kind in ALARM_KINDS:
        if kind != document.kind and plan.has(namespace, Target(kind, document.name)):
            yield "metadata.name", f"{kind}/{document.name} has that name. Rename or delete one"
    for field, name, targets in _policies(plan, namespace, spec):
        if len(targets) > 1:
            listed = " and ".join(sorted(map(str, targets)))
            yield field, f"{listed} each have a policy {name}. Give the action a target"
    if isinstance(spec, CompositeSpec):
        for name in spec.members:
            if not any(plan.has(namespace, Target(kind, name)) for kind in ALARM_KINDS):
                yield "spec.alarmRule", plan.absence(namespace, Target("Alarm", name))
        if cycle := _cycle(plan, document):
            yield "spec.alarmRule", f"it depends on itself: {' -> '.join(cycle)}. Break the cycle"


def warnings(plan: Plan, document: Document, spec: BaseAlarmSpec) -> Iterator[Finding]:
    namespace = document.namespace
    for field, name, targets in _policies(plan, namespace, spec):
        if not targets:
            absent = plan.absence(namespace, Target("ScalingPolicy", name))
            yield field, f"{absent}. Until there is, this action does nothing"
    for field, action in spec.fields_of_actions():
        if (webhook := action.webhook) and webhook.secret_name:
            named = Target("Secret", webhook.secret_name)
            secret = next(plan.specs(namespace, named), None)
            if not isinstance(secret, SecretSpec):
                problem = plan.absence(namespace, named)
            elif missing := webhook.secret_keys.difference(secret.keys):
                problem = f"there is no key {min(missing)} in {named}"
            else:
                continue
            yield f"{field}.webhook.secretName", f"{problem}. Until there is, nothing can be sent"


def _policies(
    plan: Plan, namespace: str, spec: BaseAlarmSpec
) -> Iterator[tuple[str, str, set[Target]]]:
    """Each action's field and policy name, with the targets of the policies that it could mean."""
    for field, action in spec.fields_of_actions():
        if action.policy:
            targets = {
                policy.target
                for policy in plan.specs(namespace, Target("ScalingPolicy", action.policy))
                if isinstance(policy, PolicySpec) and action.means(action.policy, policy.target)
            }
            yield f"{field}.policy", action.policy, targets


def _cycle(plan: Plan, document: Document) -> tuple[str, ...] | None:
    """A way from a composite back to itself."""
    paths: list[tuple[str, ...]] = [(document.name,)]
    seen = set()
    for path in paths:
        spec = next(plan.specs(document.namespace, Target("CompositeAlarm", path[-1])), None)
        for member in spec.members if isinstance(spec, CompositeSpec) else ():
            if member == document.name:
                return (*path, member)
            if member not in seen:
                seen.add(member)
                paths.append((*path, member))
    return None
