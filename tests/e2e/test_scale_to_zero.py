import pytest

from tests.support.scaled_app import REQUESTS, deploy, fetch, fetch_together, is_asleep
from tests.support.waiting import wait_for

SLEEPY = {
    "minReplicas": 0,
    "metrics": [REQUESTS],
    "behavior": {"scaleDown": {"stabilizationWindowSeconds": 0}},
}


@pytest.mark.long
def test_a_sleeping_service_holds_requests_and_wakes(haproxy_program, tidelog):
    web = deploy(tidelog, "web", **SLEEPY)
    raw = deploy(tidelog, "raw", protocol="tcp", replicas=0, **SLEEPY)
    off = deploy(tidelog, "off", replicas=0)
    broken = deploy(tidelog, "broken", command=["false"], replicas=0, **SLEEPY)

    assert "requests_per_second: " in tidelog.run("get", "hpa", "web").stdout
    assert fetch(off)[0] == 503
    assert fetch(broken)[0] == 503  # Within the client's patience, which is shorter than the hold.
    assert fetch(raw)[0] == 200
    wait_for(lambda: tidelog.json("get", "deploy", "web")["spec"]["replicas"] == 0)
    wait_for(lambda: is_asleep(tidelog, "web"))
    assert fetch_together(web, 100, "POST") == [200] * 100
    asked = tidelog.run("log", "deploy/web", "--type", "ScaleRequested").stdout
    assert "asks for 0 pods" in asked
    assert "Service/web holds a request for it" in asked
