import asyncio
import gzip
import json
import threading

import pytest

from tests.support.manifests import resource, workload
from tests.support.waiting import eventually
from tidelog.local.home.ports import LOOPBACK
from tidelog.services.gateway import state
from tidelog.services.gateway.http import uploads
from tidelog.services.gateway.http.route import Access
from tidelog.services.gateway.routes.table import ROUTES
from tidelog.services.replay import history
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES, Unavailable
from tidelog.shared.ports import listens
from tidelog.shared.runtime import client

WEB = workload("ReplicaSet", replicas=2)
GUARDED = [
    (r.method, r.path.replace("{", "").replace("}", ""))
    for r in ROUTES
    if r.access is not Access.ANYONE
]


def config_map(name="c", value="v"):
    return resource("ConfigMap", name, data={"k": value})


async def next_line(response):
    while not (line := (await response.content.readline()).strip()):
        assert not response.content.at_eof()
    return json.loads(line)


async def test_every_route_but_the_health_check_needs_the_token(api):
    for method in ("GET", "HEAD"):
        async with api.open(method, "/healthz", token=None) as response:
            assert response.status == 200
    for method, path in [*GUARDED, ("GET", "/nowhere")]:
        for token in (None, "wrong", "the-toke", "the-tokén", " "):
            await api.call(method, path, 401, token=token)


async def test_the_metrics_token_can_only_publish(api):
    sample = '{"name": "load", "value": 1}'
    for method, path in GUARDED:
        status = 200 if (method, path) == ("POST", "/api/v1/metrics") else 403
        await api.call(method, path, status, token=api.metrics_token, data=sample)


@pytest.mark.parametrize(
    ("method", "route", "query", "status", "words"),
    [
        ("GET", "nowhere", {}, 404, "no route"),
        ("GET", "apply", {}, 405, "no route"),
        ("GET", "resources", {}, 400, "say which"),
        ("GET", "resources", {"resource": "po", "selctor": "a"}, 400, "unknown field `selctor`"),
        ("GET", "resources", {"resource": "po", "selector": "a in"}, 400, "cannot read"),
        ("GET", "why", {"resource": "po"}, 400, "name one resource"),
        ("GET", "why", {"resource": "po/x"}, 404, "not found"),
        ("GET", "log", {"since": "noon"}, 400, "log position"),
        ("GET", "log", {"type": "Scaeld"}, 400, "Did you mean Scaled?"),
        ("GET", "containers", {"resource": "cm/x"}, 400, "has no pods"),
        ("GET", "pods/x/logs", {"container": "app"}, 404, "no such pod"),
        ("POST", "scale", {"resource": "rs/web", "replicas": -1}, 400, ">= 0"),
        ("POST", "scale", {"resource": "rs/web", "min": "null"}, 400, "cannot be null"),
        ("POST", "scale", {"resource": "rs/web", "min": [1, 2]}, 400, "got `array`"),
        ("POST", "scale", {"resource": "cm/x", "replicas": 1}, 400, "not on ConfigMap"),
        ("POST", "delete", {"resource": "po"}, 400, "--all"),
        ("POST", "delete", {"resource": "po", "selector": " "}, 400, "--all"),
        ("POST", "delete", {"selector": "a=b", "data": json.dumps(config_map())}, 400, "one way"),
        ("POST", "delete", {"resource": "cm/x", "data": json.dumps(config_map())}, 400, "one way"),
        ("POST", "metrics", {"namespace": "shop", "data": "load value=1"}, 400, "no options"),
        ("POST", "label", {"resource": "po/x", "data": "{"}, 400, "in the body"),
        ("POST", "apply", {"data": "kind: [Pod"}, 422, "body:1"),
    ],
)
async def test_a_bad_request_gets_a_problem_that_says_what(
    api, method, route, query, status, words
):
    assert words in (await api.call(method, route, status, **query))["detail"]


async def test_a_read_sees_every_earlier_write(api):
    for number in range(20):
        await api.apply(config_map(value=str(number)))
        assert (await api.items("cm/c"))[0]["data"] == {"k": str(number)}


async def test_the_registrys_objection_has_a_line_and_changes_nothing(api):
    group = "apiVersion: tidelog/v1\nkind: AutoScalingGroup\nmetadata: {name: g}\nspec:\n"
    group += "  minSize: 1\n  maxSize: 2\n  launchConfigurationName: nowhere\n"
    problem = await api.apply(config_map(), group, status=422)
    assert problem["errors"][0].startswith("body:9: spec.launchConfigurationName: there is no")
    assert await api.items("cm") == []


async def test_a_repeat_gets_the_first_answer_even_from_a_new_gateway_with_the_resource_gone(api):
    await api.apply(config_map())
    request = {"resource": "cm/c", "headers": {"Idempotency-Key": "once"}}
    first = await api.post("delete", **request)
    await api.stop("gateway")
    await api.start("gateway")
    assert await api.post("delete", **request) == first
    await api.apply(config_map())
    assert await api.post("delete", **request) == first
    assert len(await api.items("cm")) == 1


async def test_the_log_says_who_gave_a_command(api):
    await api.apply(WEB, headers={"Tidelog-User": "ana@laptop%1b"})
    await api.post("scale", resource="rs/web", replicas=3)
    created, scaled = await api.get("log", resource="rs/web", type=["created", "Scaled"])
    assert (created["cause"], scaled["cause"]) == ("ana@laptop", "an API client at 127.0.0.1")
    assert (scaled["service"], scaled["resource"]) == ("group-manager", "ReplicaSet/web")
    assert (scaled["old"], scaled["new"]) == ({"desired": 2}, {"desired": 3})
    assert scaled["message"] == "Scaled from 2 to 3 pods."


async def test_a_command_says_which_service_is_down(api, monkeypatch):
    monkeypatch.setattr(client.send_command, "__defaults__", (0.2,))
    await api.stop("registry")
    problem = await api.apply(config_map(), status=503)
    assert problem["detail"] == "the registry service is not running. Nothing was changed."
    services = (await api.get("status"))["services"]
    assert [services[name]["ready"] for name in ("registry", "agent", "gateway")] == [0, 1, 1]


async def test_a_read_is_refused_and_not_stale_while_the_log_is_away(api, monkeypatch):
    async def away():
        raise Unavailable("NATS is not reachable")

    monkeypatch.setattr(state, "LOG_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(api.backend.log, "end", away)
    assert "NATS" in (await api.get("resources", 503, resource="po"))["detail"]
    assert (await api.get("status"))["log"] == {"position": None}


async def test_each_bad_sample_is_named_and_the_whole_body_goes_on(api):
    received, body = [], b'[{"name": "a", "value": 1}, {"name": "b"}]'

    async def receive(data):
        received.append(data)

    async with api.backend.bus.serve("tidelog.metrics.api", receive):
        answer = await api.post("metrics", data=body)
        await api.post("metrics", 400, data=b"junk")
        await eventually(lambda: received == [body, b"junk"])
    assert (answer["accepted"], [each["index"] for each in answer["rejected"]]) == (1, [1])


async def test_a_body_is_bounded_after_decompression_too(api):
    bomb = gzip.compress(b" " * (MAX_MESSAGE_BYTES + 1), 1)
    for route in ("apply", "metrics", "label"):
        problem = await api.post(route, 413, data=bomb, headers={"Content-Encoding": "gzip"})
        assert "limit" in problem["detail"]


async def test_a_slow_manifest_holds_up_nobody_else(api, monkeypatch):
    reading, release, read = threading.Event(), threading.Event(), uploads.read_manifests

    def slowly(*args, **named):
        reading.set()
        assert release.wait(30)
        return read(*args, **named)

    monkeypatch.setattr(uploads, "read_manifests", slowly)
    applying = asyncio.create_task(api.apply(config_map()))
    await eventually(reading.is_set)
    assert await api.items("cm") == []
    release.set()
    await applying


async def test_a_reader_who_stops_reading_holds_up_nobody_else_and_misses_nothing(api):
    async with api.open("GET", "log", resource="cm", follow="true") as stalled:
        for number in range(15):
            await api.apply(config_map(f"c{number}", "x" * 900_000))
        assert len(await api.items("cm", view="row")) == 15
        text = b""
        while text.count(b'"type":"Created"') < 15:
            text += await stalled.content.readany()


async def test_a_watch_gives_the_list_and_then_what_changes(api):
    await api.apply(WEB)
    await api.ready_pods(2)
    async with api.open("GET", "resources", resource="rs", view="row", watch="true") as watch:
        first = await next_line(watch)
        assert (first["whole"], first["items"][0]["cells"]["READY"]) == (True, "2")
        await api.post("scale", resource="rs/web", replicas=3)
        while (await next_line(watch))["items"][0]["cells"]["READY"] != "3":
            pass
        await api.post("delete", resource="rs/web")
        while not (gone := (await next_line(watch))["gone"]):
            pass
        assert gone[0]["name"] == "web"


async def test_what_is_long_gone_is_found_in_the_log(api, monkeypatch):
    monkeypatch.setattr(history, "GONE_KEPT", 0)
    await api.apply(WEB)
    pod, _ = await api.ready_pods(2)
    await api.post("scale", resource="rs/web", replicas=0)
    await api.ready_pods(0)
    answer = await api.get("why", resource=f"pod/{pod}")
    assert answer["gone"]
    assert [event["type"] for event in answer["chain"]] == ["PodStopRequested", "Scaled"]
    assert (await api.get("log", resource=f"pod/{pod}"))[-1]["type"] == "PodRemoved"
    await api.get("log", 404, resource="pod/never")


async def test_a_gateway_that_is_still_replaying_does_not_call_a_pod_gone(api, monkeypatch):
    await api.apply(WEB)
    await api.ready_pods(2)
    pod, _ = await api.items("pods", view="row")
    await api.stop("gateway")

    async def stalled(after):
        yield await asyncio.Future()

    monkeypatch.setattr(state, "LOG_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(api.backend.log, "follow", stalled)
    api.tasks["gateway"] = asyncio.create_task(api.builders["gateway"]().run())
    await eventually(lambda: listens(LOOPBACK, api.port))
    await api.get("/healthz", 503)
    problem = await api.get(f"pods/{pod['uid']}/logs", 503, container="app")
    assert "still reading the log" in problem["detail"]


async def test_logs_say_so_when_the_pods_agent_is_down(api):
    await api.apply(WEB)
    await api.ready_pods(2)
    await api.stop("agent")
    pod, _ = (await api.get("containers", resource="rs/web"))["items"]
    problem = await api.get(f"pods/{pod['uid']}/logs", 503, container="app")
    assert problem["detail"] == f"the agent of a, where Pod/{pod['name']} is, is not running."


async def test_a_request_that_is_not_http_is_not_quoted_in_the_gateways_log(api, caplog):
    reader, writer = await asyncio.open_connection("127.0.0.1", api.port)
    writer.write(b"GET / HTTP/1.1\r\nAuthorization: Bearer the-token\0\r\n\r\n")
    assert b" 400 " in await reader.read()
    writer.close()
    assert "the-token" not in caplog.text
