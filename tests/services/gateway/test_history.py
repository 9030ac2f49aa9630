import asyncio
from dataclasses import dataclass

import pytest

from tests.support import documents as d
from tidelog.services.replay import history as bounds
from tidelog.services.replay.activities import activities
from tidelog.services.replay.history import History
from tidelog.services.replay.records import Reader, scan
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.services.replay.when import parse_when
from tidelog.services.replay.why import chain, effect
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.inputs import Label
from tidelog.shared.model.world import World
from tidelog.shared.runtime.replica import Replica


def history_of(scene):
    world = World()
    history = History(world)
    for entry in scene.entries:
        history.record(entry, fold(world, entry))
    return history


@dataclass
class OnlyReads:
    """A log that cannot be scanned."""

    read: object


def why(scene, resource):
    reader = Reader(OnlyReads(scene.backend.log.read))
    start = scene.run(effect(reader, scene.world, history_of(scene), resource))
    links = scene.run(chain(reader, start))
    return [*(link.type for link in links), links[-1].cause]


def scanned(scene, **window):
    async def collect():
        return [recorded async for recorded in scan(scene.backend.log, **window)]

    return scene.run(collect())


def scale_by_alarm(scene):
    scene.apply(
        d.launch_configuration(), d.auto_scaling_group(), d.policy("up", 1), d.alarm(fires=["up"])
    )
    scene.load(90, 4)


def test_a_pod_is_explained_back_to_who_applied_the_alarm(scene):
    scale_by_alarm(scene)
    expected = ["PodCreated", "Scaled", "ScaleRequested", "ActionFired", "AlarmChanged", "Created"]
    assert why(scene, scene.pods[-1]) == [*expected, "user"]


def test_a_deployment_is_explained_by_its_latest_size_or_template_not_by_bookkeeping(scene):
    scene.apply(d.deployment(2))
    scene.scale("deploy/web", 3)
    assert why(scene, scene.get("deploy/web")) == ["Scaled", "user"]
    scene.apply(d.deployment(3, "v2"), wait=5)
    scene.apply(d.deployment(3, "v2", revision_history_limit=3))
    assert why(scene, scene.get("deploy/web")) == ["RevisionStarted", "Updated", "user"]


def test_a_missed_deadline_explains_a_rollout_only_until_it_finishes(scene):
    scene.set_fate(lambda _: PodBehavior(starts_after=700))
    scene.apply(d.deployment(1), wait=650)
    assert why(scene, scene.get("deploy/web"))[0] == "DeadlineExceeded"
    scene.run_for(100)
    assert why(scene, scene.get("deploy/web")) == ["RevisionStarted", "Created", "user"]


def test_a_group_is_explained_by_a_new_launch_configuration(scene):
    scene.apply(
        d.launch_configuration(), d.launch_configuration(name="new"), d.auto_scaling_group()
    )
    scene.apply(d.auto_scaling_group(default_cooldown=1))
    assert why(scene, scene.get("asg/asg")) == ["Created", "user"]
    scene.apply(d.auto_scaling_group(launch_configuration="new"))
    assert why(scene, scene.get("asg/asg")) == ["Updated", "user"]


def test_what_is_gone_is_explained_by_what_ended_it(scene):
    scene.apply(d.replica_set(1))
    group, [pod] = scene.get("rs/web"), scene.pods
    scene.delete("rs/web")
    gone = history_of(scene).gone
    assert why(scene, gone[group.uid]) == ["Deleted", "user"]
    assert why(scene, gone[pod.uid]) == ["PodStopRequested", "Deleted", "user"]


def test_a_deletion_is_not_lost_among_the_pods_that_it_stops(scene):
    scene.apply(d.replica_set(bounds.EVENTS_KEPT + 1), wait=5)
    group = scene.get("rs/web")
    scene.delete("rs/web")
    assert why(scene, history_of(scene).gone[group.uid]) == ["Deleted", "user"]


def test_the_history_is_bounded_for_each_resource_and_in_what_is_gone(scene, monkeypatch):
    monkeypatch.setattr(bounds, "GONE_KEPT", 2)
    scene.apply(d.replica_set(5))
    pods = scene.pods
    for number in range(bounds.EVENTS_KEPT):
        scene.do(Label, scene.get("rs/web").ref, {"n": str(number)}, wait=0)
    for size in reversed(range(5)):
        scene.scale("rs/web", size)
    history = history_of(scene)
    assert len(history.events(scene.get("rs/web").uid)) == bounds.EVENTS_KEPT
    assert len(history.gone) == 2
    assert {pod.uid for pod in pods if history.events(pod.uid)} == set(history.gone)
    assert len(history.activities(scene.get("rs/web").uid)) == 10


def test_each_activity_has_an_outcome_and_its_cause(scene):
    scale_by_alarm(scene)
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    scene.scale("asg/asg", 3)
    found = scene.run(
        activities(Reader(scene.backend.log), history_of(scene), scene.get("asg/asg"))
    )
    assert [each.status for each in found] == ["Successful", "Successful", "InProgress"]
    assert "ScalingPolicy/up asks for 2 pods: 1 + 1 is 2." in found[1].cause[2]
    assert found[2].cause[1:] == ("AutoScalingGroup/asg: Scaled from 2 to 3 pods.", "By user.")


def test_a_window_of_the_log_includes_both_its_ends(scene):
    scene.apply(d.replica_set(1))
    for size in range(2, 8):
        scene.scale("rs/web", size, wait=100)
    everything = scanned(scene)
    _, first, _, last, *_ = (each for each in everything if each.type == "Scaled")
    by_time = [each for each in everything if first.time <= each.time <= last.time]
    assert scanned(scene, since=first.time, until=last.time) == by_time
    low, high = first.id.position, last.id.position
    by_position = [each for each in everything if low <= each.id.position <= high]
    assert scanned(scene, since=low, until=high) == by_position
    assert scanned(scene, since=10**9) == scanned(scene, until=0) == []


def test_a_moment_is_a_position_a_time_or_an_age():
    texts = ("12", "1970-01-01T01:01:00+01:00", "1m30s")
    assert [repr(parse_when(text, 100.0)) for text in texts] == ["12", "60.0", "10.0"]
    for text in ("", "-5", "2026-01-01T10:00:00", "10 m", "yesterday"):
        with pytest.raises(ValueError, match="log position"):
            parse_when(text, 100.0)


def test_a_follower_beside_a_replica_misses_nothing_however_late_it_reads(scene):
    log, replica = scene.backend.log, Replica(scene.backend.log)
    events, seen = scan(log, follow=replica), []

    async def read_all():
        while not seen or seen[-1].id.position < await log.end():
            seen.append(await anext(events))

    async def start(work):
        return asyncio.ensure_future(work)

    scene.apply(d.deployment(1))
    following = scene.run(start(replica.follow()))
    for size in (2, 3):
        scene.scale("deploy/web", size)  # While it is not reading.
        scene.run(read_all())
        waiting = scene.run(start(anext(events)))
        scene.scale("deploy/web", 2 * size)
        seen.append(waiting.result())
    scene.run(read_all())
    following.cancel()
    scene.run(events.aclose())
    assert seen == scanned(scene)
