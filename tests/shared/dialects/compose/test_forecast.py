import pytest

from tests.support.compose_projects import read, web
from tidelog.shared.model.scaling.autoscaler import ScalerSpec

RESERVED = "deploy: {resources: {reservations: {cpus: 2}}}\n    "


def scalers(fields, before=""):
    result = read(
        web(f"{before}expose: [80]\n    x-tidelog: {{autoscale: {{{fields}}}}}")
    ).manifests
    assert result.errors == []
    return {d.name: d.spec for d in result.documents if isinstance(d.spec, ScalerSpec)}


@pytest.mark.parametrize("before", ["", RESERVED])
@pytest.mark.parametrize(
    "metric", ["cpu: 60%", "requests: 50", "redis: {address: 'redis:6379', list: a}, perPod: 20"]
)
def test_a_forecast_reads_what_the_hpa_would_have(metric, before):
    hpa = scalers(f"min: 0, max: 4, {metric}, forecast: false", before)["web"]
    [policy] = scalers(f"min: 0, max: 4, {metric}, forecast: true", before).values()
    assert (policy.policy_type, policy.min_replicas, policy.max_replicas) == (
        "ForecastScaling",
        0,
        4,
    )
    assert (policy.target, policy.metric_targets) == (hpa.target, hpa.metrics)


def test_each_metric_gets_a_policy():
    assert set(scalers("max: 4, cpu: 60%, requests: 50, forecast: true")) == {
        "web-cpu",
        "web-requests",
    }


def test_a_bad_capacity_is_refused_at_its_line():
    fields = "expose: [80]\n    x-tidelog: {autoscale: {max: 2, requests: 0, forecast: true}}"
    [error] = read(web(fields)).manifests.errors
    assert error.startswith("compose.yaml:5: services.web.x-tidelog.autoscale")
    assert "must be above 0" in error
