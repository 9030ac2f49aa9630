"""Releases that judge themselves, with real pods behind a real router."""

import json
import re
import sys
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.analysis import metric
from tests.support.docker import require_image
from tests.support.manifests import resource
from tests.support.paths import ROOT
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long

EXAMPLE = (ROOT / "examples/canary.yaml").read_text()


def shop(version, failure_rate="0"):
    text = EXAMPLE.replace("- python3", f"- {sys.executable}")
    return text.replace("value: v1", f"value: {version}").replace('"0"}', f'"{failure_rate}"}}')


def answers(address, number):
    seen = Counter()
    for _ in range(number):
        with closing(HTTPConnection(address, timeout=10)) as connection:
            connection.request("GET", "/")
            response = connection.getresponse()
            seen[response.status, response.read().decode()] += 1
    return seen


def phase(tidelog):
    return tidelog.json("get", "rollout/shop")["status"]["phase"]


@pytest.mark.timeout(240)
def test_a_canary_that_fails_a_fifth_is_rolled_back_unaided_and_a_healthy_one_is_promoted(tidelog):
    tidelog.apply(shop("v1"))
    wait_for(lambda: phase(tidelog) == "Healthy")
    address = wait_for(lambda: tidelog.json("get", "service/shop")["status"].get("address"))

    tidelog.apply(shop("v2", "0.2"))
    wait_for(lambda: answers(address, 200) and phase(tidelog) == "Degraded", timeout=60)
    wait_for(lambda: answers(address, 100) == {(200, "v1"): 100})
    for verb in ("why", "describe"):
        figures = r"the canary failed \d+ of \d+ requests .* the stable version 0 of \d+"
        assert re.search(figures, " ".join(tidelog.run(verb, "rollout/shop").stdout.split()))

    tidelog.apply(shop("v3"))
    wait_for(lambda: answers(address, 500) == {(200, "v3"): 500}, timeout=120)
    wait_for(lambda: phase(tidelog) == "Healthy")
    runs = tidelog.json("get", "analysisruns")["items"]
    assert sorted(run["status"]["phase"] for run in runs) == ["Failed", "Successful"]


@pytest.mark.parametrize("driver", ["process", pytest.param("docker", marks=pytest.mark.docker)])
def test_a_job_and_a_web_check_use_a_secret_that_the_log_never_sees(tidelog, driver):
    command = ["sh", "-c", 'test "$1" = hunter"2"', "-", "{{args.key}}"]
    image = require_image() if driver == "docker" else None
    container = {"name": "test", "image": image, "command": command}
    job = {"template": {"spec": {"containers": [container], "restartPolicy": "Never"}}}
    tidelog.apply(shop("v1"))
    address = wait_for(lambda: tidelog.json("get", "service/shop-canary")["status"].get("address"))
    web = {"url": f"http://{address}/?key={{{{args.key}}}}"}
    spec = {
        "args": [{"name": "key", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "api"}}}],
        "metrics": [
            metric("job", {"job": {"spec": job}}),
            metric("web", {"web": web}, successCondition="result startsWith 'v'"),
        ],
    }
    secret = resource("Secret", "keys", stringData={"api": "hunter2"})
    tidelog.apply(json.dumps([secret, resource("AnalysisTemplate", "smoke", spec=spec)]))
    wait_for(lambda: phase(tidelog) == "Healthy")

    tidelog.apply(
        shop("v2").replace("analysis: {}", "analysis: {templates: [{templateName: smoke}]}")
    )
    wait_for(lambda: answers(address, 1) == {(200, "v2"): 1} and phase(tidelog) == "Healthy")
    [run] = tidelog.json("get", "analysisruns")["items"]
    assert run["status"]["phase"] == "Successful"
    wait_for(lambda: run["metadata"]["name"] not in tidelog.run("get", "pods").stdout)
    assert "hunter2" not in tidelog.run("log", "-o", "json").stdout + json.dumps(run)
