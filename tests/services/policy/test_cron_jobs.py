from datetime import datetime

import pytest
from msgspec.structs import replace

from tests.support.jobs import FAILS, SUCCEEDS, WRITES, cron_job, job
from tests.support.scene import START
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import POLICY
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.events.groups import PodPlaced
from tidelog.shared.model.events.jobs import CronJobRan, CronJobSkipped
from tidelog.shared.model.workloads.cron_job import FROM_CRON_JOB


def minutes(scene, kind=CronJobRan):
    """The scheduled time of each run, in minutes since the scene began."""
    return [(event.due - START) / 60 for event in scene.events(kind)]


def test_it_creates_a_job_named_after_each_scheduled_minute(scene):
    scene.apply(cron_job("*/2 * * * *"), wait=250)
    names = [f"tick-{START // 60 + minute}" for minute in (2, 4)]
    assert [each.name for each in scene.all("jobs")] == names
    assert scene.why(scene.pods[0])[:4] == [
        "JobPodCreated",
        "JobActivated",
        "CronJobRan",
        "Created",
    ]


@pytest.mark.parametrize(("fate", "kept"), [(SUCCEEDS, [3, 4, 5]), (FAILS, [5])])
def test_it_keeps_three_successes_and_one_failure(scene, fate, kept):
    scene.set_fate(lambda _: fate)
    scene.apply(cron_job(job={"backoffLimit": 0}), wait=310)
    assert [(each.scheduled_for - START) / 60 for each in scene.all("jobs")] == kept
    assert len(scene.all("pods")) == len(kept)
    assert bool(scene.get("cj/tick").last_success) == (fate is SUCCEEDS)


@pytest.mark.parametrize(("deadline", "ran", "skipped"), [(30, [1, 3], [2]), (5, [1], [2, 3])])
def test_forbid_holds_a_run_for_as_long_as_its_deadline(scene, deadline, ran, skipped):
    scene.apply(cron_job(concurrencyPolicy="Forbid", startingDeadlineSeconds=deadline), wait=190)
    assert minutes(scene) == [1]
    [pod] = scene.pods
    scene.act(lambda: scene.hosts[pod.host].complete(pod))
    scene.run_for(1)
    assert minutes(scene) == ran
    assert minutes(scene, CronJobSkipped) == skipped


def test_replace_deletes_the_running_job_and_waits_for_its_pods_to_end(scene):
    scene.set_fate(lambda _: PodBehavior(stops_after=90))
    slow = {"pod": {"terminationGracePeriodSeconds": 100}}
    scene.apply(cron_job(concurrencyPolicy="Replace", job=slow), wait=200)
    assert (minutes(scene), len(scene.all("jobs")), scene.pods) == ([1, 2, 3], 1, [])
    scene.run_for(15)
    assert len(scene.pods) == len(scene.all("pods")) == 1


def test_after_an_outage_only_the_latest_missed_run_starts(scene):
    scene.apply(cron_job(), wait=70)
    scene.kill(POLICY)
    scene.jump(200 * 60)
    for _ in range(2):
        scene.start(POLICY)
        scene.run_for(1)
        scene.kill(POLICY)
    assert minutes(scene) == [1, 201]
    assert "were missed" in scene.events(CronJobRan)[-1].words()


def test_resuming_starts_the_latest_run_that_was_missed_while_suspended(scene):
    scene.apply(cron_job(), wait=70)
    scene.apply(cron_job(suspend=True), wait=180)
    assert (minutes(scene), len(scene.pods)) == ([1], 1)
    scene.apply(cron_job())
    assert minutes(scene) == [1, 4]


@pytest.mark.parametrize("then", ["* * * * *", "0-59 * * * *"])
def test_a_clock_that_goes_back_repeats_no_run_even_after_an_edit(scene, then):
    scene.set_fate(lambda _: SUCCEEDS)
    scene.apply(cron_job(successfulJobsHistoryLimit=0), wait=190)
    scene.jump(-150)
    scene.apply(cron_job(then, successfulJobsHistoryLimit=0), wait=210)
    assert minutes(scene) == [1, 2, 3, 4]


def test_a_clock_that_was_years_ahead_does_not_stop_it_for_years(scene):
    scene.apply(cron_job())
    scene.jump(6 * 10**7)
    scene.run_for(61)
    scene.jump(-6 * 10**7)
    scene.run_for(180)
    assert minutes(scene)[-1] == 4


def test_times_that_ran_while_the_clock_was_ahead_do_not_run_again_when_they_come(scene):
    scene.set_fate(lambda _: SUCCEEDS)
    scene.apply(cron_job("0 * * * *", successfulJobsHistoryLimit=0))
    for hours in (48, 1, -49, 1, 46, 1, 1, 1):
        scene.jump(hours * 3600)
        scene.run_for(61)
    assert [minute / 60 for minute in minutes(scene)] == [48, 49, 1, 47, 50]


@pytest.mark.parametrize("back", [30, 100])
def test_a_clock_that_is_days_behind_and_then_corrected_repeats_no_run(scene, back):
    scene.set_fate(lambda _: SUCCEEDS)
    scene.apply(cron_job("0 * * * *", successfulJobsHistoryLimit=0))
    for hours in (*[1] * 32, -back, back, 1):
        scene.jump(hours * 3600)
        scene.run_for(61)
    assert [minute / 60 for minute in minutes(scene)] == list(range(1, 34))


def test_what_it_remembers_is_bounded_and_covers_every_run(scene):
    scene.apply(cron_job())
    cron, times = scene.get("cronjob/tick"), [START + 120 * n * n for n in range(1, 40)]
    for due in times:
        cron = cron.with_run(due, after_gap=True)
    assert len(cron.ran) == 16
    assert [due for due in times if next(cron.next_runs(due - 1)) == due] == []


@pytest.mark.parametrize(
    ("schedule", "zone", "after", "runs"),
    [
        ("30 2 * * *", "Europe/Paris", "2027-10-30T12", ["2027-10-31T00:30", "2027-11-01T01:30"]),
        ("30 2 * * *", "Europe/Paris", "2027-03-27T12", ["2027-03-28T01:00", "2027-03-29T00:30"]),
        ("@weekly", "UTC", "2027-03-01T00", ["2027-03-07T00:00", "2027-03-14T00:00"]),
        ("0 0 ? * MON", "UTC", "2027-03-02T00", ["2027-03-08T00:00", "2027-03-15T00:00"]),
        ("0 0 */10 * MON", "UTC", "2027-03-02T00", ["2027-03-08T00:00", "2027-03-11T00:00"]),
    ],
)
def test_when_a_schedule_runs(schedule, zone, after, runs):
    spec = replace(cron_job().spec, schedule=schedule, time_zone=zone)
    times = spec.runs_after(datetime.fromisoformat(f"{after}:00Z").timestamp())
    assert [timestamp(next(times))[:16] for _ in runs] == runs


def test_a_run_whose_name_is_taken_is_skipped_and_says_so(scene):
    scene.apply(cron_job(), job(f"tick-{START // 60 + 1}"), wait=130)
    assert (minutes(scene, CronJobSkipped), minutes(scene)) == ([1], [2])


def test_deleting_it_deletes_its_jobs_even_one_started_by_hand(scene):
    by_hand = replace(job("now"), annotations={FROM_CRON_JOB: "tick"})
    scene.apply(cron_job(concurrencyPolicy="Forbid"), by_hand, job("other"), wait=70)
    assert minutes(scene) == [1]
    scene.delete("cronjob/tick")
    assert [each.name for each in scene.all("jobs")] == ["other"]
    assert len(scene.all("pods")) == 1


def test_runs_that_write_to_a_host_stay_on_it(scene):
    scene.add_host("other")
    scene.set_fate(lambda _: SUCCEEDS)
    scene.apply(cron_job(concurrencyPolicy="Forbid", job={"pod": WRITES}), wait=250)
    hosts = [event.host for event in scene.events(PodPlaced)]
    assert hosts == hosts[:1] * 4
