import re

import pytest

from tests.services.policy.test_forecast import web
from tests.support import documents as d
from tests.support.demand import requests
from tidelog.services.gateway.autoscaler_queries import with_live_readings
from tidelog.services.gateway.forecast_chart import forecast_lines
from tidelog.services.gateway.views.descriptions import as_page
from tidelog.services.gateway.views.tables import as_row
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import METRICS


def described(scene):
    bus = scene.backend.bus
    [policy] = scene.run(with_live_readings(bus, [scene.get("policy/web")]))
    lines = as_page(scene.world, policy, scene.now) + scene.run(
        forecast_lines(bus, policy, scene.now)
    )
    return "\n".join(map(" ".join, lines)), as_row(scene.world, policy, scene.now)


def test_describe_draws_the_forecast_and_says_how_often_pods_were_lacking(scene):
    scene.apply(web(4), d.forecast_policy())
    assert "Time Short: not known: no minute" in described(scene)[0]
    scene.set_fate(lambda _: PodBehavior(starts_after=30))
    requests(scene, 119, rate=25)
    requests(scene, 62, rate=60)
    page, row = described(scene)
    # It was short for the 30 s of 180 that the new pods took to start.
    short = re.search(r"Time Short: (.*)% of the last 3m measured", page)[1]
    assert float(short) == pytest.approx(100 * 30 / 180, abs=1)
    assert "Start Delay: 30s (learned from its pods)" in page
    assert "Warm-Up" not in page
    chart = page.partition("for the margin:\n")[2].split("└")[0]
    assert all(mark in chart for mark in "◘─█")
    assert f"requests_per_second: {60 / len(scene.pods):.4g}/10" in str(row)


def test_without_the_metrics_service_describe_claims_nothing(scene):
    scene.apply(web(), d.forecast_policy())
    scene.kill(METRICS)
    assert "Time Short: not known: the metrics service is not running" in described(scene)[0]
