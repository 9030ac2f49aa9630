"""Alarms. CompositeAlarms have these rules too, and add their own."""

from collections.abc import Iterator
from collections.abc import Set as AbstractSet
from typing import TypeVar

from msgspec.structs import replace

from tidelog.services.registry.kinds.base import Deletions, KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.alarms.alarm import Action, Alarm, AlarmSpec, BaseAlarmSpec
from tidelog.shared.model.alarms.composite import ALARM_KINDS, Composite, CompositeSpec
from tidelog.shared.model.alarms.webhook import Webhook
from tidelog.shared.model.base import Target, Uid
from tidelog.shared.model.common.arns import AWS_UNUSED
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.events.registry import Updated
from tidelog.shared.model.scaling.policy import PolicySpec
from tidelog.shared.model.world import World

S = TypeVar("S", bound=BaseAlarmSpec)


class AlarmRules(KindRules[Alarm | Composite, S]):
    def errors(self, plan: Plan, document: Document, spec: S) -> Iterator[Finding]:
        namespace = document.namespace
        for kind in ALARM_KINDS:
            if kind != document.kind and plan.has(namespace, Target(kind, document.name)):
                yield "metadata.name", f"{kind}/{document.name} has that name. Rename or delete one"
        for field, name, targets in _policy_actions(plan, namespace, spec):
            if len(targets) > 1:
                listed = " and ".join(sorted(map(str, targets)))
                yield field, f"{listed} each have a policy {name}. Give the action a target"

    def warnings(self, plan: Plan, document: Document, spec: S) -> Iterator[Finding]:
        for field, name, targets in _policy_actions(plan, document.namespace, spec):
            if not targets:
                problem = plan.not_found(document.namespace, Target("ScalingPolicy", name))
                yield field, f"{problem}. Until there is, this action does nothing"
        for field, action in spec.fields_of_actions():
            if action.webhook:
                yield from webhook_secret_warnings(plan, document.namespace, field, action.webhook)

    def in_use_errors(
        self,
        world: World,
        resource: Alarm | Composite,
        deletions: Deletions,
        updated: AbstractSet[Uid],
    ) -> Iterator[str]:
        for composite in world.referrers(Composite, resource):
            if composite.uid not in deletions and composite.uid not in updated:
                problem = f"{resource.ref} is in the rule of {composite.ref}"
                yield f"{problem}. First change or delete that"

    def is_useless_without(
        self, world: World, resource: Alarm | Composite, deleted: Deletions
    ) -> bool:
        """As in AWS, an alarm is deleted with the last policy that it triggers."""
        return not (
            _spec_without(world, resource, deleted).all_actions
            or AWS_UNUSED in resource.annotations
            or world.referrers(Composite, resource)
        )

    def drop_references(
        self, world: World, resource: Alarm | Composite, deleted: Deletions, who: str
    ) -> Iterator[Updated]:
        spec = _spec_without(world, resource, deleted)
        if spec != resource.spec:
            yield Updated(spec, ("actions",), resource=resource.ref, cause=who)


def _policy_actions(
    plan: Plan, namespace: str, spec: BaseAlarmSpec
) -> Iterator[tuple[str, str, set[Target]]]:
    """For each action on a policy: its field, the name, and the targets of matching policies."""
    for field, action in spec.fields_of_actions():
        if action.policy:
            targets = {
                policy.target
                for policy in plan.specs(namespace, Target("ScalingPolicy", action.policy))
                if isinstance(policy, PolicySpec) and action.means(action.policy, policy.target)
            }
            yield f"{field}.policy", action.policy, targets


def webhook_secret_warnings(
    plan: Plan, namespace: str, field: str, webhook: Webhook
) -> Iterator[Finding]:
    if not webhook.secret_name:
        return
    target = Target("Secret", webhook.secret_name)
    secret = next(plan.specs(namespace, target), None)
    if not isinstance(secret, SecretSpec):
        problem = plan.not_found(namespace, target)
    elif missing := webhook.secret_keys.difference(secret.keys):
        problem = f"there is no key {min(missing)} in {target}"
    else:
        return
    yield f"{field}.webhook.secretName", f"{problem}. Until there is, nothing can be sent"


def _spec_without(
    world: World, alarm: Alarm | Composite, deleted: Deletions
) -> AlarmSpec | CompositeSpec:
    """The alarm's spec, without the actions whose policies are all being deleted."""

    def loses_its_policy(action: Action) -> bool:
        policies = world.policies_for(alarm, action)
        return bool(policies) and all(policy.uid in deleted for policy in policies)

    def kept(actions: tuple[Action, ...]) -> tuple[Action, ...]:
        return tuple(action for action in actions if not loses_its_policy(action))

    spec = alarm.spec
    return replace(
        spec,
        alarm_actions=kept(spec.alarm_actions),
        ok_actions=kept(spec.ok_actions),
        insufficient_data_actions=kept(spec.insufficient_data_actions),
    )
