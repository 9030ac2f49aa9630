"""Nothing is decided on a period that lost samples, however they were lost."""

import asyncio

import pytest
from msgspec.structs import replace

from tests.services.policy.test_hpa import QUEUE, QUICK, RPS, depth, shown, web, working
from tests.services.replay.simulation.test_what_if import ask
from tests.support import documents as d
from tests.support.demand import drive, requests, shared_cpu
from tidelog.services.agent.usage_metrics import disk_sample
from tidelog.services.gateway.views.tables import as_row
from tidelog.services.metrics.ingest.validation import SLOW_SAMPLES_PER_BATCH
from tidelog.services.metrics.storage.history import History
from tidelog.services.metrics.storage.records import Cursor
from tidelog.services.metrics.storage.store import Epoch
from tidelog.shared.backend import subjects
from tidelog.shared.config import METRICS
from tidelog.shared.messages.samples import OWN_NAMESPACE, Sample
from tidelog.shared.model.alarms.metric_source import MetricSourceSpec, PromQuery
from tidelog.shared.model.compute.pod_template import PodMetadata
from tidelog.shared.model.events.alarms import AlarmChanged
from tidelog.shared.model.log import codec
from tidelog.shared.model.scaling.metric_targets import MetricTarget

GROUP = (d.launch_configuration(), d.auto_scaling_group(5, default_cooldown=0))
SHRINK = d.policy("shrink", -1)


def quiet(period=4, **spec):
    """It fires if less than a whole period of ones is seen."""
    usual = {"statistic": "Sum", "period": period, "evaluation_periods": 1}
    return d.alarm("quiet", "<", period, ["shrink"], **usual | spec)


def send(scene, seconds, *samples, subject=subjects.OWN_SAMPLES):
    """In the middle of each second."""
    for _ in range(seconds):
        scene.run_for((0.5 - scene.now) % 1 or 1)
        scene.run(scene.backend.bus.publish(f"{subject}.test", codec.encode(samples)))
        scene.run_for(0.001)


def orders(scene, seconds):
    send(scene, seconds, Sample("load", 1), subject=subjects.SAMPLES)


def overflow(scene, seconds):
    """Messages arrive, and are pushed out before they are read."""
    buffer = scene.store.buffer

    async def lose():
        await buffer._receive(b"{}")  # noqa: SLF001
        buffer.drop()
        await buffer._receive(codec.encode(Sample("noise", 1)))  # noqa: SLF001

    for _ in range(seconds):
        scene.run_for(1)
        scene.run(lose())


def restart_nats(scene, seconds):
    scene.kill(METRICS)
    scene.run_for(seconds)
    scene.store.buffer.epoch = Epoch(scene.now)
    scene.start(METRICS)


def fall_behind(scene):
    async def far_ahead():
        await asyncio.sleep(0)
        return Cursor(2**62, 1)

    scene.store.buffer.end = far_ahead


def states(scene):
    return [event.new for event in scene.events(AlarmChanged)]


@pytest.mark.parametrize("treatment", ["missing", "breaching"])
@pytest.mark.parametrize(("lose", "cause"), [(overflow, "overflowed"), (restart_nats, "NATS")])
def test_an_alarm_keeps_its_state_says_why_and_is_judged_again_later(scene, lose, cause, treatment):
    orders(scene, 20)
    scene.apply(*GROUP, SHRINK, quiet(treat_missing_data=treatment), wait=0)
    orders(scene, 9)
    lose(scene, 6)
    orders(scene, 2)
    assert "Sum of load is not judged: samples from" in scene.get("alarm/quiet").reason
    assert cause in scene.get("alarm/quiet").reason
    orders(scene, 12)
    assert (states(scene), scene.sizes) == (["OK"], [])
    assert scene.get("alarm/quiet").reason.startswith("Sum of load was 4")
    scene.run_for(9)
    assert states(scene) == ["OK", "ALARM"]


def test_a_gap_is_remembered_in_the_rollups_through_a_restart(scene):
    orders(scene, 100)
    overflow(scene, 10)
    orders(scene, 80)
    scene.kill(METRICS)
    scene.start(METRICS)
    scene.apply(*GROUP, SHRINK, quiet(180), wait=3)
    assert "overflowed" in scene.get("alarm/quiet").reason
    assert scene.sizes == []


def test_periods_that_are_whole_decide_if_the_lost_ones_cannot_change_it(scene):
    scene.apply(d.alarm(evaluation_periods=20, datapoints_to_alarm=2))
    scene.load(1, 25)
    overflow(scene, 3)
    scene.load(99, 5)
    assert states(scene) == ["OK", "ALARM"]
    assert "not judged" in scene.events(AlarmChanged)[-1].words()


def test_what_if_does_not_judge_them_either(scene):
    documents = (*GROUP, SHRINK, quiet())
    orders(scene, 20)
    scene.apply(*documents, wait=0)
    orders(scene, 9)
    overflow(scene, 6)
    orders(scene, 12)
    scene.run_for(9)
    result = ask(scene, *documents)
    assert result.proposed.activities == result.actual.activities != []


def test_a_value_is_not_held_across_a_gap(scene):
    scene.apply(web(4), d.hpa(QUEUE, behavior=QUICK))
    depth(scene, 15, 40)
    depth(scene, 4, 1)
    overflow(scene, 20)
    assert scene.sizes == []
    assert "the ingest buffer overflowed" in working(scene)
    depth(scene, 20, 1)
    assert scene.sizes == [1]


def test_a_held_value_is_shown_as_stale(scene):
    scene.apply(web(), d.hpa(QUEUE))
    depth(scene, 5, 10)
    assert "stale" not in shown(scene, as_row)["cells"]["TARGETS"]
    scene.run_for(40)
    assert "10 (stale, 4" in shown(scene, as_row)["cells"]["TARGETS"]


def test_an_hpa_finds_its_metric_at_the_limit_of_series(scene):
    scene.apply(d.settings(max_series=1), web(), d.hpa(QUEUE))
    scene.load(1, 2)
    depth(scene, 5, 40)
    assert scene.sizes == [4]


def test_an_overloaded_pod_that_turns_unready_is_still_measured(scene):
    scene.apply(web(), d.hpa())
    shared_cpu(scene, 15, cores=0.4)
    [pod] = scene.pods
    scene.set_ready(pod, ready=False)
    drive(scene, 5, lambda: [Sample("cpu", 1, OWN_NAMESPACE, {"pod": pod.name})])
    assert scene.sizes == [2]


def test_tidelogs_own_samples_are_judged_however_far_behind_the_published_ones_are(scene):
    scene.apply(web(), d.hpa(), d.alarm(metric_name="cpu", namespace=OWN_NAMESPACE))
    scene.run_for(12)
    fall_behind(scene)
    overflow(scene, 1)
    busy = Sample("cpu", 1, OWN_NAMESPACE, {"pod": scene.pods[0].name})
    send(scene, 5, busy, Sample("cpu", 99, OWN_NAMESPACE))
    assert (scene.sizes, states(scene)) == ([2], ["ALARM"])


SENDERS = {
    "router": (
        Sample("requests_per_second", 1, OWN_NAMESPACE, {"service": "web"}),
        Sample("concurrency", 0, OWN_NAMESPACE, {"service": "web"}),
    ),
    "agent": (
        Sample("cpu", 1, OWN_NAMESPACE, {"workload": "AutoScalingGroup/asg"}),
        disk_sample("a", 1, None),
    ),
}


def watch_sender(scene, sender, alarm):
    sample = SENDERS[sender][0]
    series = {"metric_name": sample.name, "dimensions": sample.dimensions}
    scene.apply(*GROUP, SHRINK, d.service())
    send(scene, 130, *SENDERS[sender])
    scene.apply(alarm(namespace=OWN_NAMESPACE, **series), wait=0)
    send(scene, 8, *SENDERS[sender])


@pytest.mark.parametrize("sender", SENDERS)
def test_a_silent_sender_is_not_taken_for_less_load(scene, sender):
    watch_sender(scene, sender, quiet)
    scene.run_for(10)
    assert f"{sender} was silent" in scene.get("alarm/quiet").reason
    send(scene, 12, *SENDERS[sender])
    assert (states(scene), scene.sizes) == (["OK"], [])


@pytest.mark.parametrize(("seconds", "is_judged"), [(1.2, True), (10, False)])
def test_a_long_period_tolerates_only_a_moments_silence(scene, seconds, is_judged):
    watch_sender(scene, "router", lambda **series: d.alarm("quiet", period=60, **series))
    scene.run_for(seconds)
    send(scene, 70, *SENDERS["router"])
    scene.apply(
        d.alarm(
            "new",
            period=120,
            evaluation_periods=1,
            metric_name="concurrency",
            namespace=OWN_NAMESPACE,
            dimensions={"service": "web"},
        )
    )
    assert ("not judged" not in scene.get("alarm/new").reason) == is_judged


@pytest.mark.parametrize("lose", [overflow, restart_nats])
@pytest.mark.parametrize(("losses", "is_judged"), [([8], True), ([40], False), ([8] * 5, False)])
def test_a_period_is_judged_while_its_gaps_add_up_to_under_a_twentieth(
    scene, lose, losses, is_judged
):
    orders(scene, 5)
    for seconds in losses:
        lose(scene, seconds)
        orders(scene, 65)
    scene.apply(d.alarm("long", threshold=1, period=600, evaluation_periods=1), wait=3)
    assert states(scene) == ["ALARM"] * is_judged
    assert ("not judged" not in scene.get("alarm/long").reason) == is_judged


SOURCE = d.document("MetricSource", "backlog", MetricSourceSpec(PromQuery("http://p", "up")))


@pytest.mark.parametrize("is_also_published", [False, True])
def test_a_flood_leaves_a_metric_source_alone_unless_others_publish_it_too(
    scene, is_also_published
):
    scene.apply(SOURCE, d.alarm(metric_name="backlog", period=4, evaluation_periods=1))
    send(scene, 9, Sample("backlog", 1))
    send(scene, is_also_published, Sample("backlog", 1), subject=subjects.SAMPLES)
    orders(scene, 1)
    for _ in range(6):
        overflow(scene, 1)
        send(scene, 1, Sample("backlog", 999))
    assert ("ALARM" in states(scene)) != is_also_published


def test_a_metric_source_is_judged_however_far_behind_the_published_samples_are(scene):
    backlog = MetricTarget("External", "backlog", "AverageValue", 10)
    scene.apply(SOURCE, web(), d.hpa(backlog), d.alarm(metric_name="backlog"))
    send(scene, 5, Sample("backlog", 1))
    fall_behind(scene)
    send(scene, 6, Sample("backlog", 99))
    assert (scene.sizes, states(scene)) == ([4], ["OK", "ALARM"])


@pytest.mark.parametrize(
    "series",
    [
        {"metric_name": "backlog"},
        {
            "metric_name": "jobs",
            "namespace": OWN_NAMESPACE,
            "dimensions": {"workload": "AutoScalingGroup/asg"},
        },
    ],
    ids=["polled", "scraped"],
)
def test_what_the_metrics_service_collects_is_not_judged_for_the_time_it_was_down(scene, series):
    alarm = quiet(8, **series)
    watched = alarm.spec.series
    sample = Sample(watched.name, 1, watched.namespace, watched.dimensions)
    scene.apply(*GROUP, SHRINK, SOURCE)
    send(scene, 30, sample)
    scene.apply(alarm, wait=0)
    send(scene, 8, sample)
    scene.kill(METRICS)
    scene.run_for(10)
    scene.start(METRICS)
    send(scene, 4, sample)
    assert "the metrics service was down" in scene.get("alarm/quiet").reason
    send(scene, 20, sample)
    assert (states(scene), scene.sizes) == (["OK"], [])


def test_the_wait_for_sleep_starts_again_after_a_gap(scene):
    scene.apply(web(), d.service(), d.hpa(RPS, minimum=0, behavior=QUICK))
    requests(scene, 15, 5)
    requests(scene, 6, 0)
    restart_nats(scene, 4)
    requests(scene, 8, 0)
    assert scene.sizes == []
    requests(scene, 15, 0)
    assert scene.sizes == [0]


def test_a_scraped_value_lapses_after_three_missed_scrapes(scene):
    metadata = PodMetadata(labels=d.WEB, annotations={"prometheus.io/scrape": "true"})
    scraped = replace(d.template(), metadata=metadata)
    jobs = MetricTarget("Pods", "jobs", "AverageValue", 10)
    scene.apply(d.deployment(1, runs=scraped), d.hpa(jobs))
    send(scene, 3, Sample("jobs", 10, OWN_NAMESPACE, {"pod": scene.pods[0].name}))
    scene.run_for(13)
    assert "jobs: 10/10" in shown(scene, as_row)["cells"]["TARGETS"]
    scene.run_for(4)
    assert "<unknown>" in shown(scene, as_row)["cells"]["TARGETS"]
    assert "no scrape has given it since" in working(scene)


def test_samples_that_are_slow_to_check_do_not_hold_up_tidelogs_own(scene, monkeypatch):
    batches, append = [], History.append

    async def spy(history, points, *cursors):
        batches.append([point.series.split("\n")[1] for point in points])
        await append(history, points, *cursors)

    async def flood():
        lines = b"\n".join(b"noise,i=%d value=1" % n for n in range(1000))
        for _ in range(10):
            await scene.backend.bus.publish(f"{subjects.SAMPLES}.telegraf", lines)
        own = codec.encode(Sample("cpu", 1, OWN_NAMESPACE))
        await scene.backend.bus.publish(f"{subjects.OWN_SAMPLES}.agent", own)

    monkeypatch.setattr(History, "append", spy)
    scene.run(flood())
    scene.run_for(1)
    assert max(batch.count("noise") for batch in batches) == SLOW_SAMPLES_PER_BATCH
    assert sum(batch.count("noise") for batch in batches) == 10_000
    assert "cpu" in batches[0]
