"""Fires Notifications. The webhook sender then delivers them, as it does an alarm's."""

from collections.abc import Sequence

from tidelog.services.alarms.actions import drop_oldest
from tidelog.shared.model.base import THIS_COMMIT, EventId, Instant
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.webhooks import NoticeFired
from tidelog.shared.model.log.inputs import Execute
from tidelog.shared.model.problems.notification import Notice, Notification
from tidelog.shared.model.problems.problem import Problem
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, done, subject


def notify(world: World, notices: Sequence[Notice]) -> list[AnyEvent]:
    """Each notice is caused by the event that has its index in the same commit."""
    events: list[AnyEvent] = []
    for notification in world.all(Notification) if notices else ():
        fired = [
            NoticeFired(notice, resource=notification.ref, cause=EventId(THIS_COMMIT, index))
            for index, notice in enumerate(notices)
            if notification.spec.wants(notice.problem)
        ]
        events += (*fired, *drop_oldest(notification, len(fired)))
    return events


def send_test(world: World, command: Execute, now: Instant) -> Decision:
    notification = subject(world, Notification, command.resource)
    ref, message = notification.ref, "Problems will be reported here."
    notice = Notice("test", Problem(ref, "Test", message, "tidelog why", now))
    fired = NoticeFired(notice, resource=ref, cause=command.who)
    return done(ref, "fired", [fired, *drop_oldest(notification, 1)])
