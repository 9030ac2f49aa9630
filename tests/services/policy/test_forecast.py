"""ForecastScaling, from samples to pods."""

import random

import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support.demand import cpu, drive, requests, shared_cpu, under
from tidelog.services.gateway.autoscaler_queries import with_live_readings
from tidelog.services.metrics.sources.polling import Polling
from tidelog.services.replay.simulation.demand import CPU, Metric
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import METRICS
from tidelog.shared.messages.forecast_series import ForecastSeries
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.alarms.metric_source import MetricSourceSpec, RedisQueue
from tidelog.shared.model.compute.pod_template import Container, PodSpec, Resources
from tidelog.shared.model.events.sizes import Held, ScaleRequested, WouldScale
from tidelog.shared.model.scaling.autoscaler import DRY_RUN
from tidelog.shared.model.scaling.metric_targets import Behavior, MetricTarget, ScalingRules


def web(replicas=1, version="v1"):
    return d.deployment(replicas, runs=d.template(version, requests={"cpu": "1"}))


def steps(scene):
    [policy] = scene.run(with_live_readings(scene.backend.bus, [scene.get("policy/web")]))
    return policy.live.steps


def forecast(scene):
    return steps(scene)[0].forecast


def record_history(scene, loads):
    """As if the policy had measured these in the minutes up to now."""
    name = ForecastSeries.of(scene.get("policy/web")).load
    first = scene.now // 60 * 60 - 60 * len(loads)
    samples = [
        Sample(name.name, load, name.namespace, name.dimensions, time=first + 60 * n)
        for n, load in enumerate(loads)
    ]
    for n in range(0, len(samples), 500):
        scene.publish(*samples[n : n + 500])
    scene.run_for(1)


def restart_metrics(scene):
    scene.kill(METRICS)
    scene.start(METRICS)


def test_it_scales_in_its_first_minute_and_says_that_the_margin_is_a_guess(scene):
    scene.apply(web(), d.forecast_policy())
    requests(scene, 3, rate=25)
    assert scene.events(ScaleRequested)[0].words() == (
        "ScalingPolicy/web asks for 4 pods: requests_per_second is 2.5 pods' worth and should be "
        "2.5 in 1m. A margin of 1.4 is a first guess, after 0 minutes of history, which asks for 4."
    )
    assert scene.why(scene.pods[-1])[-4:] == ["Scaled", "ScaleRequested", "Created", "user"]


def test_it_scales_out_at_once_with_no_warm_up_and_in_after_two_minutes(scene):
    scene.apply(web(4), d.forecast_policy())
    requests(scene, 10, rate=40)
    requests(scene, 20, rate=70)
    assert scene.sizes == [6, 8, 10]
    requests(scene, 115, rate=10)
    assert len(scene.pods) == 10
    requests(scene, 10, rate=10)
    assert len(scene.pods) <= 5


def test_steady_noise_does_not_move_it_back_and_forth(scene):
    chance = random.Random(1)
    scene.apply(web(12), d.forecast_policy())
    for _ in range(150):
        requests(scene, 1, rate=chance.gauss(100, 10))
    assert scene.sizes == sorted(scene.sizes)
    assert 12 <= len(scene.pods) <= 14


def test_the_start_delay_is_the_median_of_recent_pods_unless_it_is_given(scene):
    scene.apply(web(), d.forecast_policy())
    scene.set_fate(lambda _: PodBehavior(starts_after=20, ready_after=45))
    requests(scene, 70, rate=25)
    assert forecast(scene).start_delay == 65
    assert "in 2m" in str(steps(scene)[0])
    scene.apply(d.forecast_policy(forecast={"start_delay": 300}))
    requests(scene, 2, rate=25)
    assert (forecast(scene).start_delay, forecast(scene).minutes) == (300, 1)


def test_a_gap_holds_the_size_and_is_not_learned_as_no_load(scene):
    scene.apply(web(4), d.forecast_policy())
    requests(scene, 61, rate=25)
    scene.run_for(200)
    assert "cannot be measured" in scene.events(Held)[-1].words()
    requests(scene, 2, rate=25)
    assert (scene.sizes, forecast(scene).minutes, forecast(scene).load) == ([], 1, 2.5)


def test_pods_with_no_sample_do_not_look_like_less_load(scene):
    scene.apply(web(6), d.forecast_policy("cpu", "500m"))
    cpu(scene, 5, lambda _: 0.35)
    heard = [{"pod": pod.name} for pod in scene.pods[:2]]
    drive(scene, 10, lambda: [Sample("cpu", 0.35, "tidelog", pod) for pod in heard])
    assert forecast(scene).load == 4.2


def test_a_rollout_leaves_the_load_and_the_size_as_they_were(scene):
    scene.apply(web(6), d.forecast_policy("cpu", "50%"))
    shared_cpu(scene, 10, cores=2.1)
    scene.set_fate(lambda _: PodBehavior(starts_after=2))
    scene.apply(web(6, "v2"), wait=0)
    loads = set()
    for _ in range(20):
        shared_cpu(scene, 1, cores=2.1)
        loads.add(forecast(scene).load)
    assert (scene.sets, scene.events(ScaleRequested)) == ({"v1": 0, "v2": 6}, [])
    assert loads == {4.2}


def test_cpu_at_its_limit_is_taken_to_hide_more_load(scene):
    limited = Container("app", image="app", resources=Resources(limits={"cpu": "1"}))
    runs = replace(d.template(), spec=PodSpec((limited,)))
    # A pod cannot bear more than its limit, whatever the policy says.
    scene.apply(d.deployment(10, runs=runs), d.forecast_policy("cpu", "2"), wait=5)
    assert [pod.ready for pod in scene.pods] == [True] * 10
    scene.set_fate(lambda _: PodBehavior(starts_after=30))
    shared_cpu(scene, 20, cores=14)
    assert "cpu is at its limit, so is taken to be 15.0 pods' worth" in str(steps(scene)[0])
    shared_cpu(scene, 30, cores=14)
    assert (forecast(scene).load, forecast(scene).throttled) == (pytest.approx(14, 0.001), False)


def test_a_percentage_of_no_request_is_not_measured(scene):
    scene.apply(d.deployment(2), d.forecast_policy("cpu", "50%"))
    shared_cpu(scene, 3, cores=9)
    assert "has no cpu request" in str(steps(scene)[0])


def test_a_total_may_be_published_whole_or_by_each_pod(scene):
    scene.apply(web(2), d.forecast_policy("jobs", forecast={"dimensions": {"queue": "a"}}))
    drive(
        scene, 3, lambda: [Sample("jobs", n, "shop", {"queue": q}) for q, n in (("a", 7), ("b", 9))]
    )
    assert forecast(scene).load == 0.7
    scene.apply(d.forecast_policy("users", forecast={"per_pod": True}), wait=0)
    under(scene, 3, {Metric("users"): 8})
    assert forecast(scene).load == 0.8


def test_it_sleeps_without_requests_learns_from_that_and_wakes(scene):
    scene.apply(web(), d.service(), d.forecast_policy(min_replicas=0))
    requests(scene, 185, rate=0)
    assert (scene.sizes, forecast(scene).minutes) == ([0], 3)
    requests(scene, 6, rate=25)
    assert scene.sizes[1] == 1
    assert len(scene.pods) >= 3


def test_a_sleeper_wakes_before_its_usual_load_comes_and_stays_awake(scene):
    scene.apply(
        web(0), d.service(), d.forecast_policy(min_replicas=0, forecast={"start_delay": 180})
    )
    record_history(scene, [40 * (4 <= minute % 1440 < 600) for minute in range(4 * 1440)])
    restart_metrics(scene)
    requests(scene, 200, rate=0)
    assert scene.pods
    assert 0 not in scene.sizes
    assert "as it usually rises at this time" in scene.events(ScaleRequested)[0].words()


def test_after_a_restart_it_has_learned_the_same_from_history(scene):
    scene.apply(web(4), d.forecast_policy())
    for rate in (20, 35, 15):
        requests(scene, 60, rate)
    requests(scene, 5, rate=15)
    before = forecast(scene)
    restart_metrics(scene)
    requests(scene, 4, rate=15)
    assert (forecast(scene), before.minutes) == (before, 3)


def test_history_outlives_the_policy_and_its_capacity(scene):
    scene.apply(web(4), d.forecast_policy())
    record_history(scene, [30] * 100)
    scene.delete("policy/web")
    scene.apply(d.forecast_policy(capacity="20"))
    requests(scene, 3, rate=30)
    assert (forecast(scene).minutes, forecast(scene).expected) == (100, 1.5)


@pytest.mark.parametrize("seconds", [-3600, 3600, -(10**8), 10**8])
def test_it_goes_on_learning_and_scaling_when_the_clock_is_changed(scene, seconds):
    scene.apply(web(4), d.forecast_policy())
    requests(scene, 61, rate=25)
    scene.jump(seconds)
    requests(scene, 65, rate=60)
    assert forecast(scene).minutes >= 2
    assert len(scene.pods) >= 7


def test_in_shadow_mode_it_only_says_what_it_would_do(scene):
    scene.apply(web(), replace(d.forecast_policy(), annotations={DRY_RUN: "true"}))
    requests(scene, 62, rate=25)
    assert (scene.sizes, scene.events(WouldScale)[0].new, forecast(scene).minutes) == ([], 4, 1)


def test_beside_an_hpa_either_scales_out_and_both_must_agree_to_scale_in(scene):
    hpa = d.hpa(
        MetricTarget("Resource", "cpu", "Utilization", 50),
        behavior=Behavior(ScalingRules(), ScalingRules(5)),
    )
    scene.apply(web(), hpa, d.forecast_policy())
    under(scene, 20, {CPU: 5, Metric("requests_per_second"): 25})
    assert len(scene.pods) == 10
    under(scene, 130, {CPU: 0.1, Metric("requests_per_second"): 25})
    assert len(scene.pods) == forecast(scene).most_kept


def test_a_smaller_maximum_beside_it_does_not_undo_its_scale_out(scene):
    quick = Behavior(ScalingRules(), ScalingRules(5))
    scene.apply(web(4), d.hpa(maximum=4, behavior=quick), d.forecast_policy(max_replicas=5))
    under(scene, 20, {CPU: 9, Metric("requests_per_second"): 40})
    assert scene.sizes == [5]
    under(scene, 130, {CPU: 9, Metric("requests_per_second"): 1})
    assert scene.sizes == [5, 4]


def test_it_does_not_scale_in_below_a_minimum_beside_it(scene):
    quick = Behavior(ScalingRules(), ScalingRules(5))
    scene.apply(web(8), d.hpa(minimum=6, behavior=quick), d.forecast_policy())
    under(scene, 140, {CPU: 0.1, Metric("requests_per_second"): 1})
    assert scene.sizes == [6]


def test_a_source_that_is_down_is_a_gap_and_not_its_last_value(scene, monkeypatch):
    failures = {}
    monkeypatch.setattr(Polling, "failures", property(lambda _: failures, lambda *_: None), False)
    restart_metrics(scene)
    source = d.document("MetricSource", "jobs", MetricSourceSpec(redis=RedisQueue("a:1", "jobs")))
    scene.apply(web(2), source, d.forecast_policy("jobs", min_replicas=0))
    drive(scene, 20, lambda: [Sample("jobs", 0)])
    failures[scene.get("metricsource/jobs").uid] = "it cannot be reached"
    scene.run_for(110)
    assert "polling MetricSource/jobs failed" in str(steps(scene)[0])
    assert scene.sizes == []
