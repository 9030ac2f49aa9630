from datetime import datetime
from itertools import islice

import pytest
from msgspec.structs import replace

from tests.support.documents import (
    auto_scaling_group,
    deployment,
    hpa,
    launch_configuration,
    replica_set,
    rollout,
    schedule,
    template,
)
from tests.support.scene import START
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.events.schedules import (
    Overtaken,
    ScheduleEnded,
    ScheduleRan,
    ScheduleRewound,
    ScheduleSkipped,
)
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.scaling.autoscaler import Bounds
from tidelog.shared.model.scaling.steps_and_reasons import Suspended
from tidelog.shared.model.workloads.group import Resize, Size
from tidelog.shared.model.workloads.strategies import Canary

MINUTE, HOUR, DAY = 60, 3600, 86_400
assert timestamp(START) == "2027-01-15T08:00:00Z"


def at(seconds):
    return timestamp(START + seconds)


def dues(scene):
    return [event.due - START for event in scene.events(ScheduleRan)]


def size(scene):
    return scene.get("asg/asg").size


def outage(scene, seconds):
    scene.kill("policy")
    scene.jump(seconds)
    scene.start("policy")
    scene.run_for(1)


@pytest.fixture
def group(hostless):
    hostless.apply(launch_configuration(), auto_scaling_group(maximum=10))
    return hostless


def test_a_one_time_action_runs_once_and_on_time(group):
    group.apply(schedule("up", 3, start_time=at(90)))
    group.run_for(90)
    assert group.times(ScheduleRan) == [pytest.approx(90, abs=0.01)]
    assert size(group) == Size(3, 1, 10)
    assert group.why(group.get("asg/asg"))[-4:] == ["Scaled", "ScheduleRan", "Created", "user"]
    group.scale("asg/asg", 2)
    outage(group, HOUR)
    assert (dues(group), size(group).desired) == ([90], 2)


def test_waiting_writes_nothing(group):
    group.apply(schedule("nightly", 3, recurrence="0 0 * * *"))
    position = group.world.position
    group.run_for(200)
    assert group.world.position == position


def test_a_recurrence_also_runs_at_its_start_and_is_removed_after_its_end(group):
    action = schedule("s", 3, recurrence="* * * * *", start_time=at(70), end_time=at(180))
    group.apply(action)
    group.run_for(200)
    assert dues(group) == [70, 120, 180]
    assert (group.times(ScheduleEnded), group.all("schedule")) == ([pytest.approx(180, 0.01)], [])
    [warning] = group.apply(action).warnings
    assert "has passed" in warning.message
    assert (dues(group), group.all("schedule")) == ([70, 120, 180], [])


def test_a_past_time_is_refused_unless_the_action_is_already_there(group):
    action = schedule("up", 3, start_time=at(5))
    group.apply(action, wait=10)
    assert group.apply(action).results[0].verb == "unchanged"
    for other in (schedule("up", 4, start_time=at(5)), schedule("late", 3, start_time=at(6))):
        assert "is in the past" in group.refusal(Apply, (other,))
    group.apply(schedule("up", 4, start_time=at(20)), wait=10)
    assert group.sizes == [3, 4]


def test_what_a_target_cannot_take_is_refused(group):
    def refusal(*documents):
        return group.refusal(Apply, documents)

    group.apply(schedule("a", 3, start_time=at(60)))
    assert "ScheduledAction/a starts then too" in refusal(schedule("b", 4, start_time=at(60)))
    assert "maxPodsPerGroup" in refusal(schedule("b", 5001, start_time=at(61)))
    assert "no Deployment/x" in refusal(schedule("b", 4, "Deployment/x", start_time=at(60)))
    many = (schedule(f"s{n}", 2, recurrence="0 0 * * *") for n in range(125))
    assert "at most 125" in refusal(*many)


def test_it_is_known_by_its_target_and_goes_with_it(hostless):
    hostless.apply(
        deployment(1),
        replica_set(1, name="other", runs=template(labels={"a": "b"}), selector={"a": "b"}),
        schedule("up", 2, "Deployment/web", start_time=at(5)),
        schedule("up", 4, "ReplicaSet/other", start_time=at(5)),
        wait=10,
    )
    assert [hostless.get(name).size.desired for name in ("deploy/web", "rs/other")] == [2, 4]
    hostless.delete("deploy/web")
    assert hostless.get("schedule/up").spec.target.name == "other"


def test_it_sizes_a_rollout_whose_file_then_leaves_the_count_alone(scene):
    scene.apply(rollout(Canary(), 2), schedule("up", 5, "Rollout/web", start_time=at(5)), wait=10)
    scene.apply(rollout(Canary(), 2))
    assert len(scene.pods) == 5


@pytest.mark.parametrize(
    ("sets", "expected"),
    [
        ({"min_size": 4}, Size(4, 4, 10)),
        ({"desired": 20}, Size(10, 2, 10)),
        ({"desired": 20, "max_size": 30}, Size(20, 2, 30)),
        ({"min_size": 20}, Size(10, 10, 10)),
        ({"max_size": 1}, Size(2, 2, 2)),
        ({"min_size": 0, "max_size": 0}, Size(0, 0, 0)),
    ],
)
def test_bounds_that_are_not_given_stay_in_force(group, sets, expected):
    group.scale("asg/asg", 3, minimum=2)
    group.apply(schedule("s", start_time=at(5), **sets), wait=5)
    assert size(group) == expected


def test_after_an_outage_the_latest_missed_run_happens_once(group):
    group.apply(schedule("s", 3, recurrence="* * * * *"))
    outage(group, 400 * DAY + 30)
    assert dues(group) == [400 * DAY]


def test_missed_actions_run_as_one_that_loses_nothing_and_passes_through_no_old_size(group):
    group.apply(
        schedule("wider", max_size=20, start_time=at(HOUR)),
        schedule("peak", 18, start_time=at(2 * HOUR)),
        schedule("calm", 12, recurrence="0 11 * * *"),
        schedule("a-floor", min_size=2, start_time=at(4 * HOUR)),
    )
    outage(group, 5 * HOUR)
    assert (group.sizes, size(group)) == ([12], Size(12, 2, 20))
    skipped = [(event.resource.name, event.reason) for event in group.events(ScheduleSkipped)]
    overtaken = Overtaken(group.get("schedule/a-floor").ref)
    assert skipped == [(name, overtaken) for name in ("wider", "peak", "calm")]


def test_runs_are_dropped_while_the_process_is_suspended(group):
    suspended = auto_scaling_group(maximum=10, suspended=("ScheduledActions",))
    group.apply(suspended, schedule("s", 3, start_time=at(5)), wait=10)
    group.apply(auto_scaling_group(maximum=10), wait=70)
    assert [e.reason for e in group.events(ScheduleSkipped)] == [Suspended("ScheduledActions")]
    assert size(group).desired == 1


def test_new_times_count_from_when_they_were_applied(group):
    group.apply(schedule("s", 3, recurrence="0 20 * * *"))
    group.jump(2 * HOUR)
    group.apply(schedule("s", 3, recurrence="0 9 * * *"), wait=70)
    assert dues(group) == []


def test_a_clock_that_jumps_neither_misses_a_run_nor_doubles_it(group):
    group.apply(schedule("s", 3, recurrence="0 12 * * *"))
    group.jump(4 * HOUR + 5)
    group.run_for(MINUTE)
    assert dues(group) == [4 * HOUR]
    group.jump(-2 * MINUTE)
    group.run_for(3 * MINUTE)
    assert dues(group) == [4 * HOUR]


def test_a_clock_that_was_far_ahead_is_not_waited_for(group):
    group.apply(schedule("s", 3, recurrence="0 12 * * *"), schedule("t", 4, start_time=at(2 * DAY)))
    for jump in (300 * DAY, -300 * DAY, 4 * HOUR, 2 * DAY):
        group.jump(jump)
        group.run_for(MINUTE + 1)
    assert dues(group) == [299 * DAY + 4 * HOUR, 4 * HOUR, 2 * DAY + 4 * HOUR]
    assert (len(group.events(ScheduleRewound)), len(group.events(ScheduleSkipped))) == (2, 1)


def test_a_dry_run_records_what_it_would_do_and_disturbs_no_other(group):
    shadow = {"tidelog.io/dry-run": "true"}
    group.apply(
        schedule("real", 2, start_time=at(60)),
        schedule("shadow", 9, max_size=9, recurrence="1 8 * * *", annotations=shadow),
        wait=70,
    )
    assert size(group) == Size(2, 1, 10)
    [would] = [event for event in group.events(ScheduleRan) if event.dry_run]
    assert would.resize == Resize(9, None, 9)
    group.delete("schedule/real")
    group.apply(auto_scaling_group(3, maximum=10))
    assert size(group).desired == 3


def test_applying_the_file_again_changes_only_the_bounds_that_it_has_changed(group):
    def apply(minimum, maximum):
        [result] = group.apply(auto_scaling_group(minimum, minimum, maximum)).results
        return size(group), result.note

    group.apply(schedule("s", 6, min_size=4, max_size=8, start_time=at(5)), wait=5)
    note = "keeps its live count of 6 and bounds of 4 to 8, as a schedule scales it"
    assert apply(1, 10) == (Size(6, 4, 8), note)
    assert apply(1, 12)[0] == Size(6, 4, 12)
    assert apply(1, 3) == (Size(3, 1, 3), "")


def test_it_moves_an_autoscalers_bounds_which_an_apply_leaves_unless_it_changes_them(scene):
    target = "HorizontalPodAutoscaler/web"
    morning = schedule("s", target=target, min_size=4, max_size=8, start_time=at(5))
    scene.apply(deployment(1), hpa(), morning, wait=10)
    assert (scene.get("hpa/web").bounds, scene.get("deploy/web").size.desired) == (Bounds(4, 8), 4)
    assert scene.why(scene.get("deploy/web"))[-4:] == [
        "BoundsMoved",
        "ScheduleRan",
        "Created",
        "user",
    ]
    for maximum, live in ((20, Bounds(4, 8)), (30, Bounds(4, 30)), (2, Bounds(1, 2))):
        scene.apply(hpa(maximum=maximum))
        assert scene.get("hpa/web").bounds == live
    scene.delete("hpa/web")
    assert scene.all("schedule") == []


@pytest.mark.parametrize(
    ("recurrence", "after", "runs"),
    [
        # New York skips 02:00 to 03:00 on 14 March, and repeats 01:00 to 02:00 on 7 November.
        ("30 2 * * *", "03-14T00:00", ["03-14T07:00", "03-15T06:30"]),
        ("*/30 2 * * *", "03-14T00:00", ["03-14T07:00", "03-15T06:00"]),
        ("30 1 * * *", "11-07T00:00", ["11-07T05:30", "11-08T06:30"]),
        ("30 1 * * *", "11-07T06:10", ["11-08T06:30"]),
        ("*/30 1 * * *", "11-07T00:00", ["11-07T05:00", "11-07T05:30", "11-08T06:00"]),
        ("0 * * * *", "11-07T04:30", ["11-07T05:00", "11-07T06:00", "11-07T07:00"]),
        ("0 9 1 * SAT", "06-25T00:00", ["06-26T13:00", "07-01T13:00", "07-03T13:00"]),
    ],
)
def test_a_local_time_comes_once_across_a_clock_change(recurrence, after, runs):
    spec = replace(schedule("s", 1, recurrence=recurrence).spec, time_zone="America/New_York")
    found = spec.runs_after(datetime.fromisoformat(f"2027-{after}Z").timestamp())
    assert [timestamp(run)[5:16] for run in islice(found, len(runs))] == runs
