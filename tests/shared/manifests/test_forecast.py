import pytest

from tests.support.manifests import error, read, resource
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.log import codec
from tidelog.shared.model.scaling.metric_targets import MetricTarget


def policy(spec=None, **configuration):
    whole = {
        "target": {"kind": "Deployment", "name": "web"},
        "policyType": "ForecastScaling",
        "maxReplicas": 9,
        "forecastConfiguration": {"metric": "cpu", "podCapacity": "500m"} | configuration,
    }
    given = {name: value for name, value in (whole | (spec or {})).items() if value}
    return resource("ScalingPolicy", spec=given)


@pytest.mark.parametrize(
    ("given", "metric"),
    [
        ({}, ("Resource", "cpu", "AverageValue", 0.5)),
        ({"podCapacity": "80%"}, ("Resource", "cpu", "Utilization", 80)),
        ({"metric": "concurrency", "podCapacity": 8}, ("Pods", "concurrency", "AverageValue", 8)),
        ({"metric": "jobs", "podCapacity": 2.5}, ("External", "jobs", "AverageValue", 2.5)),
        (
            {"metric": "jobs", "perPod": True, "startDelay": "2m"},
            ("Pods", "jobs", "AverageValue", 0.5),
        ),
    ],
)
def test_the_metric_is_read_as_an_hpas_would_be_and_comes_back_the_same(given, metric):
    [policy_read] = read(policy(**given)).documents
    assert policy_read.spec.metric_targets == (MetricTarget(*metric),)
    assert read(codec.plain(to_manifest(policy_read))).documents[0].spec == policy_read.spec


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        (policy(podCapacity=0), "podCapacity: must be above 0"),
        (policy(podCapacity="lots"), "is not a quantity"),
        (policy(metric="jobs", podCapacity="50%"), "only for cpu"),
        (policy(metric="latency"), "not a total that pods share"),
        (policy(shortAtMost=0.01), "Write a percentage from 0.01% to 50%"),
        (policy(shortAtMost="0%"), "Write a percentage from 0.01% to 50%"),
        (policy(startDelay="2h"), "Write at most 1h"),
        (policy(timeZone="Europe/Berln"), "Did you mean Europe/Berlin?"),
        (policy(dimensions={"a": "b"}), "is not for cpu"),
        (policy({"maxReplicas": None}), "maxReplicas: is required"),
        (policy({"forecastConfiguration": None}), "is required in a ForecastScaling policy"),
    ],
)
def test_what_cannot_be_forecast_is_refused(source, fault):
    assert fault in error(source)
