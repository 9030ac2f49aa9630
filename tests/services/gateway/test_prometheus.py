from tests.support.api import serving
from tests.support.manifests import workload
from tests.support.waiting import eventually
from tidelog.services.gateway.prometheus import exposition
from tidelog.services.metrics import service as metrics
from tidelog.shared.runtime.health import Health


def figures(text):
    pairs = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("tidelog_"): float(value) for name, value in pairs}


async def test_prometheus_is_told_of_decisions_and_of_rejected_samples():
    def with_metrics(api):
        api.builders["metrics"] = lambda: metrics.build_in_memory(api.backend)

    async def scrape():
        async with api.open("GET", "/metrics") as response:
            found = figures(await response.text())
        assert (found["samples_accepted_total"], found["samples_rejected_total"]) == (1, 1)
        return found

    async with serving(with_metrics) as api:
        await api.apply(workload("ReplicaSet", replicas=1))
        await api.post("metrics", data='[{"name": "a", "value": 1}, {"name": "b"}]')
        found = await eventually(scrape)
    # It has taken over, and applied.
    assert found['commit_seconds_count{service="registry"}'] == 2
    assert found['commit_seconds_bucket{service="registry",le="+Inf"}'] == 2
    assert found['decision_seconds_sum{service="group-manager"}'] > 0


def test_a_service_that_is_away_has_no_lag_and_one_that_has_halted_has():
    services = {
        "metrics": Health(ready=False, problem="not running"),
        "policy": Health(ready=False, position=7),
        "alarms": Health(ready=True, pid=1, position=11),
    }
    found = figures(exposition(10, services))
    lags = {name.split('"')[1]: value for name, value in found.items() if "lag" in name}
    assert lags == {"policy": 3, "alarms": 0}
    assert found['service_ready{service="metrics"}'] == 0
    assert "samples_rejected_total" not in found
