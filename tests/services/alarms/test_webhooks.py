import asyncio
import json

import pytest

from tests.support.documents import alarm, document
from tests.support.scene import Scene
from tidelog.services.alarms.actions import MAX_PENDING_DELIVERIES
from tidelog.services.alarms.webhook_sender import RETRY_FOR_SECONDS, SendError
from tidelog.shared.model.alarms.alarm import Action
from tidelog.shared.model.alarms.webhook import Webhook
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.events.webhooks import WebhookDelivered, WebhookFailed
from tidelog.shared.model.log.inputs import SetAlarmState

PAGER, CHAT = "http://pager.test/", "http://chat.test/"


class Receivers:
    def __init__(self):
        self.posts = []
        self.answers = {}
        """A status, None for no connection, or "hang"."""

    async def send(self, post):
        self.posts.append(post)
        answer = self.answers.get(post.url, 200)
        if answer == "hang":
            await asyncio.Event().wait()
        if answer is None:
            raise SendError("it is away")
        return answer

    def states(self, url=PAGER):
        return [json.loads(post.body)["state"] for post in self.posts if post.url == url]


@pytest.fixture
def receivers():
    return Receivers()


@pytest.fixture
def scene(receivers):
    with Scene(send=receivers.send) as scene:
        yield scene


def calling(*webhooks):
    actions = tuple(Action(webhook=webhook) for webhook in webhooks or [Webhook(PAGER)])
    return alarm(alarm_actions=actions, ok_actions=actions, treat_missing_data="ignore", period=60)


def flip(scene, *states, wait=0.1):
    for state in states:
        scene.do(SetAlarmState, scene.get("alarm/high").ref, state, wait=wait)


def restart(scene, after=0):
    scene.kill("alarms")
    scene.jump(after)
    scene.start("alarms")
    scene.run_for(1)


def test_it_is_sent_once_on_entering_a_state_and_not_again_after_a_restart(scene, receivers):
    scene.apply(alarm(alarm_actions=(Action(webhook=Webhook(PAGER)),) * 2))
    scene.load(90, 10)
    restart(scene)
    [post] = receivers.posts
    told = json.loads(post.body)
    assert (told["alarm"], told["state"]) == ("high", "ALARM")
    assert told["reason"].startswith("Average of load was 90")
    assert told["key"] == post.headers["Idempotency-Key"]
    [outcome] = scene.events(WebhookDelivered)
    assert (
        outcome.words() == "Delivered to the webhook at pager.test in 1 attempt: it answered 200."
    )


@pytest.mark.parametrize("trouble", [None, 503, 429])
def test_it_is_retried_under_one_key_and_in_order(scene, receivers, trouble):
    receivers.answers[PAGER] = trouble
    scene.apply(calling())
    flip(scene, "ALARM", "OK", wait=5)
    receivers.answers.clear()
    scene.run_for(10)
    assert receivers.states() == ["ALARM"] * 5 + ["OK"]
    assert len({post.headers["Idempotency-Key"] for post in receivers.posts}) == 2
    assert [event.attempts for event in scene.events(WebhookDelivered)] == [5, 1]


@pytest.mark.parametrize("status", [302, 404])
def test_an_answer_that_will_not_change_is_not_retried(scene, receivers, status):
    receivers.answers[PAGER] = status
    scene.apply(calling())
    flip(scene, "ALARM", wait=10)
    [failure] = scene.events(WebhookFailed)
    assert (len(receivers.posts), failure.result[:15]) == (1, f"it answered {status}")


def test_retries_end(scene, receivers):
    receivers.answers[PAGER] = None
    scene.apply(calling())
    flip(scene, "ALARM", wait=70)
    scene.jump(RETRY_FOR_SECONDS)
    scene.run_for(130)
    assert (
        [event.attempts for event in scene.events(WebhookFailed)] == [len(receivers.posts)] == [8]
    )
    assert scene.get("alarm/high").deliveries == ()


def test_one_that_a_crash_interrupted_is_sent_however_late(scene, receivers):
    receivers.answers[PAGER] = "hang"
    scene.apply(calling())
    flip(scene, "ALARM")
    receivers.answers.clear()
    restart(scene, after=2 * RETRY_FOR_SECONDS)
    first, again = receivers.posts
    assert (first, len(scene.events(WebhookDelivered))) == (again, 1)


def test_a_receiver_that_hangs_delays_no_other_and_its_line_is_bounded(scene, receivers):
    receivers.answers[PAGER] = "hang"
    scene.apply(calling(Webhook(PAGER), Webhook(CHAT)))
    states = ["ALARM", "OK"] * 55
    flip(scene, *states, wait=0.01)
    assert receivers.states(CHAT) == states
    waiting = len(scene.get("alarm/high").deliveries)
    assert waiting <= MAX_PENDING_DELIVERIES
    assert waiting + len(scene.events(WebhookFailed)) == len(states)


def test_deleting_the_alarm_ends_its_retries(scene, receivers):
    receivers.answers[PAGER] = None
    scene.apply(calling())
    flip(scene, "ALARM")
    scene.delete("alarm/high", wait=30)
    assert len(receivers.posts) == 1


def test_it_waits_for_its_secret_whose_values_stay_out_of_the_log(scene, receivers):
    webhook = Webhook("$(secret.url)", headers={"X-Key": "$(secret.key)"}, secret_name="pager")
    [warning, _] = scene.apply(calling(webhook)).warnings
    assert "there is no Secret/pager" in warning.message
    flip(scene, "ALARM", wait=2)
    values = {"url": b"http://hidden.test/\n", "key": b"hidden"}
    reference = scene.run(scene.backend.vault.put(values))
    scene.apply(document("Secret", "pager", SecretSpec(tuple(values), reference)), wait=2)
    [post] = receivers.posts
    assert (post.url, post.headers["X-Key"]) == ("http://hidden.test/", "hidden")
    assert scene.events(WebhookDelivered)
    assert not any(b"hidden" in entry.body for entry in scene.entries)
