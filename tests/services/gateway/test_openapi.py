"""schemathesis, on a Tidelog whose hosts are models, so that no request can run or reach anything.

This run is short, and its requests fit the schemas. A long one also sends those that do not:
 TIDELOG_FUZZ_EXAMPLES=500 TIDELOG_FUZZ_SEED=2 pytest --timeout 0 THIS_FILE
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.api import TOKEN, serving
from tests.support.manifests import resource
from tests.support.paths import ROOT
from tests.support.waiting import eventually
from tidelog.services.alarms import service as alarms
from tidelog.services.gateway.http.openapi import document
from tidelog.services.gateway.http.route import Route
from tidelog.services.gateway.routes.signals import signal_path
from tidelog.services.gateway.routes.table import ROUTES
from tidelog.services.metrics import service as metrics
from tidelog.shared.messages import pod_access
from tidelog.shared.model.config.resources import SETTINGS_NAME
from tidelog.shared.model.log import codec

EXAMPLES = ROOT / "examples"
SIZE = os.environ.get("TIDELOG_FUZZ_EXAMPLES")
SEED = os.environ.get("TIDELOG_FUZZ_SEED", "1")
ROLLOUT_ACTIONS = ("pause", "resume", "promote", "abort", "retry", "undo", "restart")
ONLY_VALID = ("--phases", "fuzzing", "--mode", "positive")
SETTINGS = """
[checks]
negative_data_rejection.expected-statuses = ["4xx"]  # Its own list lacks 413.
"""
IDLE = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: idle}
spec:
  replicas: 0
  selector: {matchLabels: {app: idle}}
  template:
    metadata: {labels: {app: idle}}
    spec: {containers: [{name: app, image: "idle:1"}]}
"""


def sealed_off(api):
    async def page_nobody(_):
        return 200

    api.builders["metrics"] = lambda: metrics.build_in_memory(api.backend)
    api.builders["alarms"] = lambda: alarms.build(api.backend, page_nobody)


async def model_pod(data):
    answers = {
        "ReadLogs": pod_access.Logs(b"hello\n", "1"),
        "ReadUsage": pod_access.HostUsage(pod_access.Used(1, 1), pod_access.Used(2, 2), {}),
        "StartExec": pod_access.ExecStarted("session"),
    }
    return codec.encode(answers.get(json.loads(data)["type"], pod_access.ExecOutput(b"", b"", 0)))


async def furnish(api):
    """Things for requests to be about, and their names. Made-up names would only meet 404."""
    manifests = [(EXAMPLES / f"{n}.yaml").read_text() for n in ("queue-workers", "canary-steps")]
    spare = resource("ConfigMap", "spare", data={})
    await api.apply(*manifests, spare, IDLE)
    await api.apply(resource("Settings", SETTINGS_NAME, spec={"maxPodsPerGroup": 20}))
    await api.post("metrics", data='{"name": "load", "value": 1}')
    await api.ready_pods(5)
    for text in ("first", "second"):
        note = resource("ConfigMap", "note", data={"text": text})
        await api.post("deploy", stack="notes", data=json.dumps(note))
        await eventually(lambda: are_finished(api))
    rows = await api.items(["all", "hosts"], view="row")
    [policy, *_] = (row for row in rows if row["kind"] == "ScalingPolicy")
    [worker] = (row for row in rows if row["kind"] == "Pod" and row["name"].startswith("workers"))
    in_group = {"resource": [f"Pod/{worker['name']}"]}
    lists = [
        {"apiVersion": "v1", "kind": "List", "items": [*yaml.safe_load_all(m)]} for m in manifests
    ]

    def named(*kinds):
        return {"resource": [f"{k}/{r['name']}" for k in kinds for r in rows if r["kind"] == k]}

    return {
        "*": named("Rollout", "Pod", "AutoScalingGroup", "Alarm", "ScalingPolicy", "Host")
        | dict.fromkeys(("at", "since"), ("1", "20", "1s", "10m", "now"))
        | {"uid": [worker["uid"]], "name": ["load"], "until": ["now"], "replicas": [2]},
        "signal": {
            "uid": [policy["uid"]],
            "key": [signal_path(TOKEN, policy["uid"]).split("/")[-2]],
        },
        "execute": named("ScalingPolicy"),
        "set-alarm-state": named("Alarm"),
        "cordon": named("Host"),
        "set-env": named("Rollout") | {"body": [{"env": {"MODE": "fast"}}]},
        "set-image": named("Deployment") | {"body": [{"images": {"app": "idle:2"}}]},
        "deploy": {"stack": ["memos"], "body": [resource("ConfigMap", "memo", data={})]},
        "delete": {"resource": [None, "cm/spare"], "body": [spare]},
        "protect": in_group,
        "set-health": in_group | {"healthy": [True, False]},
        "usage": named("Pod"),
        "rollout": named("Rollout") | {"action": ROLLOUT_ACTIONS},
        **{route: {"body": lists} for route in ("apply", "diff", "what-if")},
        **{route: {"stack": ["notes"]} for route in ("rollback", "releases")},
        **dict.fromkeys(
            ("scale", "activities", "containers", "workload", "policies"), named("AutoScalingGroup")
        ),
    }


async def are_finished(api):
    return all(release["finished"] for release in (await api.get("releases"))["items"])


@pytest.fixture
def answered(monkeypatch):
    """The routes that have answered with no problem."""
    found, serve = set(), Route.serve

    async def noting(route, call):
        response = await serve(route, call)
        found.add(f"{route.method} {route.path}")
        return response

    monkeypatch.setattr(Route, "serve", noting)
    return found


@pytest.fixture
async def known_api():
    async with (
        serving(sealed_off) as api,
        api.backend.bus.serve(pod_access.subject("a"), model_pod),
    ):
        yield api, await furnish(api)


async def fuzz(folder, api, known, *options, plain=False):
    (folder / "schemathesis.toml").write_text(SETTINGS)
    fuzzer = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("schemathesis"), "run", "--no-color", *options),
        f"http://127.0.0.1:{api.port}/api/v1/openapi.json",
        *("--header", f"Authorization: Bearer {TOKEN}", "--seed", SEED),
        *("--generation-database", "none", "--suppress-health-check", "all"),
        # A schema cannot say which strings are a kind, a selector or a manifest.
        *("--checks", "all", "--exclude-checks", "positive_data_acceptance"),
        cwd=folder,
        env={
            "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzzing.py")),
            "KNOWN": json.dumps(known),
            "PLAIN": "1" if plain else "",
        },
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        report, _ = await fuzzer.communicate()
    finally:
        if fuzzer.returncode is None:
            fuzzer.kill()
    assert fuzzer.returncode == 0, report.decode()


@pytest.mark.long
async def test_every_route_answers_a_plain_request_as_described(tmp_path, known_api, answered):
    """So the names that the fuzzer knows can get it past each route's refusals."""
    await fuzz(tmp_path, *known_api, "--max-examples", "1", *ONLY_VALID, plain=True)
    described = {f"{route.method} {route.path}" for route in ROUTES if route.summary}
    assert described - answered == {"POST /api/v1/session"}, "only this one needs a ticket"


@pytest.mark.long
async def test_generated_requests_meet_no_server_error_and_no_mismatch(tmp_path, known_api):
    await fuzz(tmp_path, *known_api, "--max-examples", SIZE or "3", *(() if SIZE else ONLY_VALID))


def test_every_route_under_the_api_is_described_with_a_result_and_a_name_of_its_own():
    paths = document(ROUTES)["paths"]
    operations = [operation for path in paths.values() for operation in path.values()]
    assert {route.path for route in ROUTES if route.path.startswith("/api/")} <= set(paths)
    assert len({operation["operationId"] for operation in operations}) == len(operations)
    for operation in operations:
        for content in operation["responses"]["200"]["content"].values():
            assert content["schema"], operation["operationId"]
