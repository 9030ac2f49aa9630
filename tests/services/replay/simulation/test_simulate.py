import json
import random
from datetime import datetime
from itertools import accumulate

import pytest
from click.testing import CliRunner

from tests.support import documents as d
from tests.support.demand import under
from tests.support.paths import ROOT
from tests.support.scene import START, Scene
from tidelog.cli import main
from tidelog.services.metrics.readings.autoscalers import AutoscalerReadings
from tidelog.services.replay.simulation import elasticity
from tidelog.services.replay.simulation.demand import CPU, WorkloadName
from tidelog.services.replay.simulation.simulate import Scenario, simulate
from tidelog.services.replay.simulation.traces import Trace
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.alarms.metric_source import CronWindow, MetricSourceSpec
from tidelog.shared.model.base import Target
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.scaling.metric_targets import Behavior, MetricTarget, Rate, ScalingRules
from tidelog.shared.model.scaling.policy import CustomizedMetric

EXAMPLES = ROOT / "examples"
WEB, ASG = (
    WorkloadName("default", Target(*n))
    for n in (("Deployment", "web"), ("AutoScalingGroup", "asg"))
)
LOAD = SeriesName("default", "load", {})
DEPLOYMENT = d.deployment(1, runs=d.template(requests={"cpu": "1"}))
GROUP = (d.launch_configuration(), d.auto_scaling_group(maximum=12, default_cooldown=20))
GROUP_CPU = {
    "namespace": "AWS/EC2",
    "metric_name": "CPUUtilization",
    "dimensions": {"AutoScalingGroupName": "asg"},
    "period": 10,
}
REQUESTS = MetricTarget("Pods", "requests_per_second", "AverageValue", 7)
PACED = Behavior(
    ScalingRules(8, policies=(Rate("Pods", 2, 20), Rate("Percent", 50, 12))),
    ScalingRules(25, policies=(Rate("Pods", 1, 9),)),
)
QUICK = Behavior(ScalingRules(), ScalingRules(20))


def run(documents, rows, end, subject=WEB, *, delay=5, skips=True):
    trace = Trace([(START + time, value) for time, value in rows], START + end, [])
    capacity = 10 if isinstance(subject, WorkloadName) else None
    scenario = Scenario(trace, subject, capacity, delay)
    return simulate(documents, scenario, lambda _: None, skips=skips)


def moves(outcome):
    return [
        (int(datetime.fromisoformat(each.time).timestamp() - START), each.new)
        for each in outcome.activities
    ]


def test_demand_is_shared_by_the_ready_pods_so_scaling_feeds_back():
    outcome = run([DEPLOYMENT, d.hpa()], [(0, 4), (600, 20), (1200, 4)], 3600, delay=30)
    assert moves(outcome) == [(601, 4), (1500, 1)]
    [course] = outcome.targets
    assert [(round(time - START), pods) for time, pods in course.ready[-3:]] == [
        (0, 1),
        (632, 4),
        (1501, 1),
    ]
    assert outcome.summary.pod_hours == pytest.approx(1 + 3 * 899 / 3600, abs=0.001)
    assert outcome.summary.under_timeshare == pytest.approx(31.7 / 3600, abs=1e-4)


def test_a_published_value_holds_until_the_next_row_and_does_not_feed_back():
    alarm = d.alarm(fires=["grow"], period=60)
    outcome = run([*GROUP, d.policy("grow", 1), alarm], [(0, 9), (600, 90), (900, 9)], 1200, LOAD)
    assert moves(outcome) == [(720, 2), (780, 3), (840, 4), (900, 5)]
    assert [each.state for each in outcome.alarms] == ["OK", "ALARM", "OK"]
    assert outcome.summary.under_timeshare is None


def test_an_autoscaler_never_lacks_a_value_that_holds():
    queue = d.hpa(MetricTarget("External", "load", "AverageValue", 10))
    outcome = run([DEPLOYMENT, queue], [(0.9, 40), (1000.2, 10)], 2000, LOAD)
    assert moves(outcome) == [(2, 4), (1300, 1)]


def test_a_schedule_runs_by_the_times_of_the_trace():
    nightly = d.schedule("night", 7, recurrence="0 22 * * *")
    assert moves(run([*GROUP, nightly], [(0, 1)], 86400, LOAD)) == [(14 * 3600, 7)]


def test_a_sum_counts_a_row_once_if_it_is_as_long_as_the_period():
    alarm = d.alarm(statistic="Sum", period=300, evaluation_periods=1)
    outcome = run([alarm], [(0, 70), (300, 70), (600, 70)], 900, LOAD)
    assert [each.state for each in outcome.alarms] == ["OK"]


def test_a_watcher_that_gets_no_samples_is_told_how_it_would():
    alarm = d.alarm(namespace="shop", dimensions={"queue": "a b"})
    notes = run([DEPLOYMENT, d.hpa(), alarm], [(0, 1)], 5, LOAD).notes
    assert any("--metric load --metric-namespace shop -d 'queue=a b'" in note for note in notes)
    assert any("--demand Deployment/web" in note for note in notes)


def test_the_measures_of_elasticity_are_those_of_spec():
    demand, ready = [(0, 2), (50, 4)], [(0, 3), (60, 4), (90, 1)]
    summary = elasticity.summarize(ready, ready, demand, 2, end=100)
    assert (summary.under_timeshare, summary.over_timeshare) == (0.2, 0.5)
    assert summary.under_accuracy == (10 * 1 / 4 + 10 * 3 / 4) / 100
    assert summary.over_accuracy == 50 * 1 / 2 / 100


def test_thinning_a_long_series_keeps_its_peak():
    steps = [(n, 99 if n == 31_337 else n % 2) for n in range(50_000)]
    shown = elasticity.downsample(steps, 0)
    assert len(shown) <= elasticity.MOST_STEPS
    assert (31_337, 99) in shown


SET_UPS = {
    "cpu": ([DEPLOYMENT, d.hpa(maximum=8, behavior=PACED)], WEB),
    "asleep": ([DEPLOYMENT, d.service(), d.hpa(REQUESTS, minimum=0, behavior=QUICK)], WEB),
    "peers": (
        [
            *GROUP,
            d.tracking_policy("cpu", 60, tracking={"scale_in_cooldown": 15}),
            d.tracking_policy("count", 300, "ALBRequestCountPerTarget", {"scale_in_cooldown": 40}),
        ],
        ASG,
    ),
    "alarms": (
        [
            *GROUP,
            d.step_policy("grow", (0, 30, 1), (30, None, 3), estimated_instance_warmup=17),
            d.alarm("high", threshold=70, fires=["grow"], **GROUP_CPU),
            d.tracking_policy("cpu", 90, tracking={"scale_in_cooldown": 25}),
        ],
        ASG,
    ),
    "queue": (
        [DEPLOYMENT, d.hpa(MetricTarget("External", "load", "AverageValue", 6), behavior=PACED)],
        LOAD,
    ),
    "value": (
        [
            *GROUP,
            d.tracking_policy(
                "depth",
                20,
                CustomizedMetric("load", "default", statistic="Average"),
                {"scale_in_cooldown": 20},
            ),
        ],
        LOAD,
    ),
}


def jumpy(seed, rows):
    """Leaps, nudges and lulls, at times that fall anywhere in a second."""
    chance, value = random.Random(seed), 10
    gaps = [chance.choice([0.6, 3, 17.25, 45, 70, 130]) for _ in range(rows)]
    for time in accumulate([0, *gaps]):
        yield time, value
        value = chance.choice([0, value * chance.uniform(0.9, 1.1), *3 * [chance.uniform(1, 45)]])


@pytest.mark.parametrize(("seed", "rows"), [(1, 11), pytest.param(2, 50, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", SET_UPS)
def test_skipping_passes_changes_no_result(name, seed, rows, monkeypatch):
    documents, subject = SET_UPS[name]
    *trace, (end, _) = jumpy(f"{name}{seed}", rows)
    passes, make = [], AutoscalerReadings.make_pass
    monkeypatch.setattr(AutoscalerReadings, "make_pass", lambda *a: passes.append(1) or make(*a))
    skipping = run(documents, trace, end, subject)
    made = len(passes)
    assert skipping == run(documents, trace, end, subject, skips=False)
    assert len(skipping.activities) >= 2
    assert made < 0.7 * (len(passes) - made)


def test_a_simulation_decides_as_the_whole_harness_does_with_every_sample_published():
    documents, rows = [DEPLOYMENT, d.hpa(behavior=PACED)], [(0, 4), (20, 25), (70, 24), (90, 3)]
    with Scene() as scene:
        scene.add_host("a").pod_behavior = lambda pod: PodBehavior(
            starts_after=5 * (pod.created > START + 1)
        )
        scene.apply(*documents, wait=0)
        for (time, value), (later, _) in zip(rows, [*rows[1:], (160, 0)], strict=True):
            under(scene, later - time, {CPU: value / 10})
        real = list(zip(map(int, scene.times(Scaled)), scene.sizes, strict=True))
    assert len(real) > 4
    assert moves(run(documents, rows, 160)) == real


def command(*args, trace="0,10\n60,95\n120,10", status=0):
    done = CliRunner().invoke(main, ["simulate", "--trace", "-", *map(str, args)], input=trace)
    assert done.exit_code == status, done.output
    return done


def test_a_template_is_simulated_with_its_parameters_and_needs_no_image():
    files = ("-f", EXAMPLES / "cloudformation.yaml", "-p", "Greeting=hi", "-p", "MaxSize=2")
    metric = ("--metric", "QueueDepth", "--metric-namespace", "shop")
    result = json.loads(command(*files, *metric, "-o", "json").stdout)
    assert [(each["from"], each["to"]) for each in result["activities"]] == [(1, 2)]
    assert result["alarms"][1]["time"].startswith("1970-01-01T00:01:01")
    assert result["summary"]["peakPods"] == 2


def test_a_heat_template_is_simulated_under_demand():
    load = ("--demand", "asg/blog-web", "--pod-capacity", 10, "--stack", "blog")
    done = command("-f", EXAMPLES / "heat.yaml", *load, "-o", "json", trace="0,25\n900,25")
    assert [each["to"] for each in json.loads(done.stdout)["activities"]] == [2, 3]


def test_the_report_loads_nothing_and_keeps_text_as_text(tmp_path):
    manifests, page = tmp_path / "<script>.yaml", tmp_path / "report.html"
    manifests.write_bytes((EXAMPLES / "busy-web.yaml").read_bytes())
    load = ("--demand", "deploy/web", "--pod-capacity", 50)
    shown = command("-f", manifests, *load, "--report", page).stdout
    assert "Deployment/web  1 -> 4" in shown
    assert {"•", "◘", "█"} <= set(shown.partition("┤")[2])
    html = page.read_text()
    assert "&lt;script&gt;.yaml" in html
    assert "cpu is 190% against a target of 60%" in html
    assert not any(word in html for word in ("<script", "src=", "href=", "url("))


@pytest.mark.parametrize(
    ("args", "status", "said"),
    [
        ((), 2, "either --metric NAME or --demand"),
        (("--demand", "deploy/web"), 2, "needs --pod-capacity"),
        (("--demand", "deploy/web", "--pod-capacity", "nan"), 2, "above 0"),
        (("--demand", "rs/web", "--pod-capacity", 1), 1, "They have Deployment/web"),
        (("--metric", "m", "--start-delay", "soon"), 2, "not a length of time"),
        (("--metric", "m", "--time-zone", "../x"), 2, "not a time zone"),
        (("--metric", "m", "--column", "x"), 1, "<stdin>: no one column"),
        (("--metric", "m", "--report", EXAMPLES / "a-day.csv"), 2, "is not a report"),
    ],
)
def test_a_mistake_is_named(args, status, said):
    assert said in command("-f", EXAMPLES / "busy-web.yaml", *args, status=status).stderr


def test_a_cron_source_is_run_beside_the_trace():
    window = CronWindow("2 * * * *", "4 * * * *", 5)
    source = d.document("MetricSource", "busy", MetricSourceSpec(cron=window))
    hpa = d.hpa(REQUESTS, MetricTarget("External", "busy", "AverageValue", 1), behavior=QUICK)
    outcome = run([DEPLOYMENT, source, hpa], [(0, 1)], 400)
    [(opened, most), (closed, least)] = moves(outcome)
    assert (most, least, 120 <= opened < 125, 255 < closed < 280) == (5, 1, True, True)
    assert not any("no samples" in note for note in outcome.notes)
    assert outcome == run([DEPLOYMENT, source, hpa], [(0, 1)], 400, skips=False)
