"""Problems and their notices, in the seeds that look for them."""

import json

from tests.faults.invariants import require
from tests.support.documents import notification
from tidelog.shared.model.events.problems import ProblemEnded, ProblemStarted
from tidelog.shared.model.events.webhooks import NoticeFired, WebhookFailed
from tidelog.shared.model.problems.notification import Notification
from tidelog.shared.rules.problems.listing import symptoms

NOTIFIED = "a problem starts once and ends once, and each is notified in order"

CHAT = "https://chat.example/"
_LIVE_READINGS = {"MetricMissing", "AtMaximum"}
"""The world alone does not show whether these are over."""


class Problems:
    def __init__(self, seed):
        self.is_on = seed % 7 < 2
        self.documents = (notification(url=CHAT),)
        self._open = set()
        self._fired, self._received = [], {}
        self._has_notification, self._given_up = False, 0

    def __call__(self, entry, changed):
        """A replica's listener."""
        self._has_notification |= any(isinstance(each, Notification) for each in changed)
        changes = []
        for event in entry.commit.events:
            if isinstance(event, ProblemStarted | ProblemEnded):
                key, starts = (event.resource, event.reason), isinstance(event, ProblemStarted)
                require((key in self._open) != starts, NOTIFIED, f"again: {event.words()}")
                self._open ^= {key}
                changes.append(
                    (str(event.resource), event.reason, "started" if starts else "ended")
                )
            elif isinstance(event, WebhookFailed):
                self._given_up += event.resource.kind == "Notification"
        notices = [each.notice for each in entry.commit.events if isinstance(each, NoticeFired)]
        fired = [(str(n.problem.resource), n.problem.reason, n.state) for n in notices]
        require(fired == changes or not self._has_notification, NOTIFIED, f"{fired}, of {changes}")
        self._fired += fired

    def receive(self, post):
        """Like a real receiver, it drops a repeat by its key."""
        if post.url == CHAT:
            body = json.loads(post.body)
            self._received.setdefault(
                body["key"], (body["resource"], body["reason"], body["state"])
            )

    def unconverged(self, world, now):
        if not self.is_on:
            return
        for subject, reason in self._open:
            if reason not in {*symptoms(world, subject.uid, now), *_LIVE_READINGS}:
                yield f"{subject} still has the problem {reason}"
        for resource in world.resources.values():
            for reason, symptom in symptoms(world, resource.uid, now).items():
                is_due = symptom.conclusive and not symptom.starts_after
                if is_due and (resource.ref, reason) not in self._open:
                    yield f"{resource.ref} lacks the problem {reason}"
        if any(each.deliveries for each in world.all(Notification)):
            yield "a notice has yet to be sent"

    def check_received(self):
        received = list(self._received.values())
        # A clock that jumps by an hour can make the sender give up on one.
        lost = len(self._fired) - len(received)
        fired = iter(self._fired)
        in_order = all(each in fired for each in received)
        require(in_order and lost <= self._given_up, NOTIFIED, f"{received}, of {self._fired}")
