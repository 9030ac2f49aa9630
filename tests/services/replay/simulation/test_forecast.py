"""ForecastScaling in `simulate` and `what-if`."""

from math import pi, sin

import pytest

from tests.services.policy.test_forecast import record_history
from tests.services.replay.simulation.test_simulate import DEPLOYMENT, LOAD, WEB, jumpy, run
from tests.services.replay.simulation.test_what_if import ask
from tests.support import documents as d
from tests.support.demand import requests
from tests.support.scene import START
from tidelog.services.metrics.readings.autoscalers import AutoscalerReadings
from tidelog.shared.config import METRICS
from tidelog.shared.model.base import Target
from tidelog.shared.model.scaling.metric_targets import MetricTarget

SET_UPS = {
    "requests": ([DEPLOYMENT, d.forecast_policy()], WEB),
    "cpu": ([DEPLOYMENT, d.forecast_policy("cpu", "80%")], WEB),
    "asleep": ([DEPLOYMENT, d.service(), d.forecast_policy(min_replicas=0)], WEB),
    "published": ([DEPLOYMENT, d.forecast_policy("load", min_replicas=0)], LOAD),
    "beside an hpa": ([DEPLOYMENT, d.forecast_policy(), d.hpa(maximum=8)], WEB),
}


@pytest.mark.parametrize(("seed", "rows"), [(1, 14), pytest.param(2, 60, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", SET_UPS)
def test_skipping_passes_changes_no_result(name, seed, rows):
    documents, subject = SET_UPS[name]
    *trace, (end, _) = jumpy(f"{name}{seed}", rows)
    skipping = run(documents, trace, end, subject)
    assert skipping == run(documents, trace, end, subject, skips=False)
    assert len(skipping.activities) >= 2


def waves(minutes):
    return [(60 * n, 120 + 80 * sin(2 * pi * n / 120)) for n in range(minutes)]


def test_a_row_a_minute_takes_few_passes(monkeypatch):
    passes, make = [], AutoscalerReadings.make_pass
    monkeypatch.setattr(AutoscalerReadings, "make_pass", lambda *a: passes.append(1) or make(*a))
    run([DEPLOYMENT, d.forecast_policy()], waves(60), 3600, delay=120)
    assert len(passes) < 4 * 60


@pytest.mark.long
def test_on_waves_it_is_short_less_often_than_an_hpa_that_has_more_pods():
    hpa = d.hpa(MetricTarget("Pods", "requests_per_second", "AverageValue", 9), maximum=50)
    ahead, behind = (
        run([d.deployment(13), scaler], waves(360), 360 * 60, delay=120).summary
        for scaler in (d.forecast_policy(), hpa)
    )
    assert ahead.pod_hours < behind.pod_hours
    assert ahead.under_timeshare < 0.5 * behind.under_timeshare


def test_a_what_if_starts_from_what_the_forecast_had_learned_by_then(scene):
    policy = d.forecast_policy(forecast={"start_delay": 60})
    scene.apply(DEPLOYMENT, policy)
    record_history(scene, [20 + minute % 7 for minute in range(300)])
    scene.kill(METRICS)
    scene.start(METRICS)
    for seconds, rate in ((300, 22), (30, 45), (135, 12)):
        requests(scene, seconds, rate)
    same = ask(scene, policy, since=START + 290.0)
    assert len(same.actual.activities) >= 2
    assert (same.proposed.activities, same.estimated) == (same.actual.activities, False)
    stricter = d.forecast_policy(forecast={"start_delay": 60, "short_at_most": "0.1%"})
    changed = ask(scene, stricter, since=START + 290.0).proposed
    assert changed.summary.pod_hours > same.actual.summary.pod_hours
    assert "enough for 99.9% of recent minutes" in changed.activities[0].reason


def test_a_what_if_tries_it_in_the_place_of_an_hpa(scene):
    scene.apply(DEPLOYMENT, d.hpa(MetricTarget("Pods", "requests_per_second", "AverageValue", 10)))
    requests(scene, 20, rate=25)
    without = (("default", Target("HorizontalPodAutoscaler", "web")),)
    result = ask(scene, d.forecast_policy(), without=without)
    assert (result.actual.summary.peak_pods, result.proposed.summary.peak_pods) == (3, 4)
