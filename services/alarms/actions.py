"""What follows from an alarm's state, for either kind of alarm."""

from tidelog.shared.config import POLICY
from tidelog.shared.model.alarms.alarm import Action, AlarmState, BaseAlarm, Evidence
from tidelog.shared.model.base import THIS_COMMIT, Cause, EventId
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.alarms import ActionFailed, ActionFired, AlarmChanged
from tidelog.shared.model.events.webhooks import WebhookDelivered, WebhookFailed, WebhookFired
from tidelog.shared.model.log.inputs import Repeat, WebhookReport
from tidelog.shared.model.scaling.policy import Trigger
from tidelog.shared.model.world import World

MOST_DELIVERIES = 100
"""Of one alarm's, waiting. Beyond that the oldest are given up, as the newest matter most."""

_THE_CHANGE = EventId(THIS_COMMIT, 0)


def enter(
    world: World, alarm: BaseAlarm, state: AlarmState, evidence: Evidence, cause: Cause
) -> list[AnyEvent]:
    actions = alarm.spec.actions(state)
    distinct = (action for n, action in enumerate(actions) if action not in actions[:n])
    fired = [_fire(world, alarm, action) for action in distinct]
    waiting = len(alarm.deliveries) + sum(isinstance(event, WebhookFired) for event in fired)
    crowded = f"{MOST_DELIVERIES} newer ones are waiting"
    dropped = (
        WebhookFailed(str(old.webhook), 0, crowded, resource=alarm.ref, cause=old.fired.id)
        for old in alarm.deliveries[: max(0, waiting - MOST_DELIVERIES)]
    )
    changed = AlarmChanged(alarm.state, state, evidence, resource=alarm.ref, cause=cause)
    return [changed, *fired, *dropped]


def _fire(world: World, alarm: BaseAlarm, action: Action) -> AnyEvent:
    if action.webhook:
        return WebhookFired(action.webhook, alarm.state, resource=alarm.ref, cause=_THE_CHANGE)
    policies = world.policies_for(alarm, action)
    if len(policies) == 1:
        return ActionFired(policies[0].ref, resource=alarm.ref, cause=_THE_CHANGE)
    return ActionFailed(action.policy, len(policies), resource=alarm.ref, cause=_THE_CHANGE)


def repeats(world: World, alarm: BaseAlarm, evidence: Evidence) -> list[tuple[str, Repeat]]:
    """While a state lasts, its policies are called again. That is stored only if one acts."""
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


def settle(world: World, report: WebhookReport) -> list[AnyEvent]:
    """A delivery has one outcome, however often it is reported."""
    alarm = world.get(BaseAlarm, report.uid)
    outcome = WebhookDelivered if report.delivered else WebhookFailed
    return [
        outcome(
            str(each.webhook),
            report.attempts,
            report.result,
            resource=alarm.ref,
            cause=report.fired,
        )
        for each in (alarm.deliveries if alarm else ())
        if alarm and each.fired.id == report.fired
    ]
