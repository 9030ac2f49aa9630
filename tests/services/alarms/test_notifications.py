"""Who is told, in what words, and what a dead receiver costs."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import compose_projects, manifests
from tests.support import documents as d
from tests.support.jobs import FAILS, job
from tests.support.problems import OnCall
from tidelog.services.alarms.actions import MAX_PENDING_DELIVERIES
from tidelog.shared.config import ALARMS
from tidelog.shared.model.base import Ref
from tidelog.shared.model.events.webhooks import WebhookFailed
from tidelog.shared.model.log.inputs import Execute
from tidelog.shared.model.problems.notification import Notice
from tidelog.shared.model.problems.problem import Problem

DEAD = "https://dead.example/"


@pytest.fixture
def scene():
    with OnCall() as scene:
        scene.set_fate(lambda _: FAILS)
        yield scene


def fail(scene, *names):
    scene.apply(*(job(name, backoffLimit=0) for name in names), wait=6)


def test_the_default_body_has_what_each_chat_reads(scene):
    fail(scene, "work")
    [body] = scene.bodies
    title, opening, where, message, command, closing = body["text"].split("\n")
    assert (title, opening, where, closing) == (
        "🟠 Warning: JobFailed",
        "```",
        "Job/work in default",
        "```",
    )
    assert (message, command) == (body["message"], "Next: tidelog logs job/work")
    assert (body["content"], body["allowed_mentions"]) == (body["text"], {"parse": []})


MARKUP = [
    "<!channel>",
    "<@U1>",
    "<http://a|b>",
    "@everyone",
    "_@all",
    "```",
    "&lt;",
    "\n",
    "😀" * 400,
]


@given(st.lists(st.sampled_from(MARKUP) | st.text(max_size=5)).map("".join))
def test_users_text_stays_in_its_block_mentions_nobody_and_fits(text):
    problem = Problem(Ref("Alarm", "shop", text, "uid"), "AlarmFiring", text, text, 0)
    message = Notice("started", problem).text
    _, opening, *lines, closing = message.split("\n")
    assert (opening, len(lines), closing) == ("```", 3, "```")
    assert not re.search(r"`|<[^ =…]|(^|[ _.])@[a-z]|&lt;", " ".join(lines))
    assert len(message.encode("utf-16-le")) // 2 <= 2000


def test_a_notification_hears_only_of_its_reasons_and_namespaces(scene):
    scene.delete("notification/team")
    scene.apply(
        d.notification("rollouts", reasons=("RolloutAborted",)),
        d.notification("shop", namespaces=("shop",)),
    )
    fail(scene, "work")
    scene.kill("policy")
    scene.run_for(40)
    assert scene.told == ["PartDown Tidelog/policy started"]


def test_a_dead_receiver_delays_no_other_and_its_queue_is_bounded(scene):
    scene.apply(d.notification("away", DEAD))
    fail(scene, *(f"work-{n}" for n in range(MAX_PENDING_DELIVERIES + 5)))
    assert len(scene.told) == MAX_PENDING_DELIVERIES + 5
    assert len(scene.get("notification/away").deliveries) == MAX_PENDING_DELIVERIES
    assert len(scene.events(WebhookFailed)) == 5


def test_what_was_pending_at_a_restart_is_sent_once_and_in_order(scene):
    scene.is_down = True
    fail(scene, "work")
    scene.delete("job/work", wait=6)
    scene.is_down = False
    scene.restart(ALARMS)
    scene.run_for(120)
    assert scene.told == ["JobFailed Job/work started", "JobFailed Job/work ended"]
    assert "Job/work in default was deleted" in scene.bodies[1]["text"]


def test_a_test_gets_one_attempt_and_does_not_wait_behind_retries(scene):
    scene.apply(d.notification("away", DEAD))
    fail(scene, "work")
    for name in ("team", "away"):
        scene.do(Execute, scene.get(f"notification/{name}").ref)
    assert scene.told[-1] == "Test Notification/team test"
    assert [(each.attempts, each.result) for each in scene.events(WebhookFailed)] == [
        (1, "it answered 503")
    ]


def test_a_body_of_ones_own_has_a_problems_placeholders(scene):
    webhook = {"url": "http://chat/", "body": '{"summary": "$(resource): $(state)"}'}
    scene.apply(
        manifests.document(manifests.resource("Notification", "team", spec={"webhook": webhook}))
    )
    fail(scene, "work")
    assert scene.bodies == [{"summary": "Job/work: started"}]


def test_composes_notify_keeps_its_url_in_a_secret():
    text = compose_projects.web("", "x-tidelog: {notify: '${URL}'}")
    app = compose_projects.read(text, environment={"URL": "https://chat.example/hush"})
    found = compose_projects.manifests(app)
    assert found["Notification/tidelog-notify"]["spec"]["namespaces"] == ["shop"]
    assert compose_projects.secrets(app) == {
        "tidelog-notify": {"url": b"https://chat.example/hush"}
    }
    assert "hush" not in repr(found)
    unset = compose_projects.read(text)
    assert "Notification/tidelog-notify" not in compose_projects.manifests(unset)
    assert "nobody is told" in repr(unset.manifests.warnings)
