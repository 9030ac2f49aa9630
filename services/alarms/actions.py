"""The actions of Alarms and CompositeAlarms: scaling policies and webhooks."""

from tidelog.shared.config import POLICY
from tidelog.shared.model.alarms.alarm import Action, AlarmState, BaseAlarm, Evidence
from tidelog.shared.model.base import THIS_COMMIT, Cause, EventId
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.alarms import ActionFailed, ActionFired, AlarmChanged
from tidelog.shared.model.events.webhooks import (
    WebhookDelivered,
    WebhookFailed,
    WebhookFired,
    WithWebhooks,
)
from tidelog.shared.model.log.inputs import Repeat, WebhookReport
from tidelog.shared.model.scaling.policy import Trigger
from tidelog.shared.model.world import World

MAX_PENDING_DELIVERIES = 100
"""For each alarm or Notification. Beyond it the oldest are dropped: the newest matter most."""

_STATE_CHANGE = EventId(THIS_COMMIT, 0)
"""The AlarmChanged event, which comes first in the commit and causes the actions."""


def change_state(
    world: World, alarm: BaseAlarm, state: AlarmState, evidence: Evidence, cause: Cause
) -> list[AnyEvent]:
    actions = alarm.spec.actions(state)
    distinct = (action for n, action in enumerate(actions) if action not in actions[:n])
    fired = [_fire(world, alarm, action) for action in distinct]
    changed = AlarmChanged(alarm.state, state, evidence, resource=alarm.ref, cause=cause)
    webhooks = sum(isinstance(event, WebhookFired) for event in fired)
    return [changed, *fired, *drop_oldest(alarm, webhooks)]


def drop_oldest(owner: WithWebhooks, added: int) -> list[AnyEvent]:
    """Make room for this many more deliveries."""
    excess = max(0, len(owner.deliveries) + added - MAX_PENDING_DELIVERIES)
    reason = f"{MAX_PENDING_DELIVERIES} newer ones are waiting"
    return [
        WebhookFailed(str(old.webhook), 0, reason, resource=owner.ref, cause=old.fired.id)
        for old in owner.deliveries[:excess]
    ]


def _fire(world: World, alarm: BaseAlarm, action: Action) -> AnyEvent:
    if action.webhook:
        return WebhookFired(action.webhook, alarm.state, resource=alarm.ref, cause=_STATE_CHANGE)
    policies = world.policies_for(alarm, action)
    if len(policies) == 1:
        return ActionFired(policies[0].ref, resource=alarm.ref, cause=_STATE_CHANGE)
    return ActionFailed(action.policy, len(policies), resource=alarm.ref, cause=_STATE_CHANGE)


def repeat_actions(world: World, alarm: BaseAlarm, evidence: Evidence) -> list[tuple[str, Repeat]]:
    """Trigger the state's policies again. These are signals, logged only if a policy acts."""
    if alarm.changed_by is None or not alarm.spec.repeat_actions:
        return []
    trigger = Trigger(alarm.ref, alarm.state, evidence, repeat=True)
    return [
        (
            POLICY,
            Repeat(
                policies[0].uid,
                trigger,
                since=alarm.changed_by,
                uid=alarm.uid,
                generation=alarm.generation,
                time=evidence.time,
            ),
        )
        for action in alarm.spec.actions(alarm.state)
        if len(policies := world.policies_for(alarm, action)) == 1
    ]


def record_delivery(world: World, report: WebhookReport) -> list[AnyEvent]:
    """Record a pending delivery's outcome. A repeated report finds none, and is ignored."""
    owner = world.resources.get(report.uid)
    if not isinstance(owner, WithWebhooks):
        return []
    outcome = WebhookDelivered if report.delivered else WebhookFailed
    return [
        outcome(
            str(each.webhook),
            report.attempts,
            report.result,
            resource=owner.ref,
            cause=report.fired,
        )
        for each in owner.deliveries
        if each.fired.id == report.fired
    ]
