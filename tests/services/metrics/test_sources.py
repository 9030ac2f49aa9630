"""MetricSources, against a real Prometheus and real NATS servers."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.manifests import read, resource
from tests.support.nats import NatsServer
from tests.support.prometheus import prometheus
from tests.support.sources import fill_queue
from tests.support.waiting import eventually
from tidelog.local.home.ports import pick_port
from tidelog.shared.backend.connection import connect
from tidelog.shared.model.alarms.metric_source import ConsumerDepth, MetricSourceSpec, PromQuery
from tidelog.shared.model.base import Ref
from tidelog.shared.model.events.registry import Deleted


async def test_a_consumers_depth_is_the_work_that_is_not_done(bench, nats):
    await fill_queue(nats.connection.js)
    await bench.add("depth", MetricSourceSpec(jet_stream=ConsumerDepth("JOBS", "workers")))
    await bench.add("typo", MetricSourceSpec(jet_stream=ConsumerDepth("JOBS", "worker")))
    assert await bench.value("depth") == 6
    assert await bench.trouble("typo") == "it has no stream JOBS with a consumer worker"

    await bench.around.commit(
        Deleted(resource=Ref("MetricSource", "default", "typo", "typo"), cause="t")
    )
    await eventually(lambda: bench.service.health().details["sources"]["troubled"] == 0)


async def test_another_nats_is_asked_with_a_secrets_credentials(bench, nats_program, tmp_path):
    program = tmp_path / "guarded"
    program.write_text(f'#!/bin/sh\nexec "{nats_program}" --user shop --pass sesame "$@"\n')
    program.chmod(0o700)
    server = NatsServer(program, tmp_path)
    try:
        async with connect(server.url.replace("//", "//shop:sesame@"), name="test") as theirs:
            await fill_queue(theirs.js)
        for name, password in (("right", "sesame"), ("wrong", "barley")):
            await bench.add_secret(f"{name}-login", username="shop", password=password)
            wanted = ConsumerDepth("JOBS", "workers", server.url)
            await bench.add(name, MetricSourceSpec(None, wanted, f"{name}-login"))
        nowhere = ConsumerDepth("JOBS", "workers", f"nats://127.0.0.1:{pick_port()}")
        await bench.add("dead", MetricSourceSpec(jet_stream=nowhere))
        assert await bench.value("right") == 6
        assert await bench.trouble("wrong") == "it refused the credentials"
        assert await bench.trouble("dead") == "it cannot be reached"
    finally:
        server.kill()


@pytest.mark.long
async def test_a_query_gives_a_series_for_each_of_its_own(bench, tmp_path):
    queries = {"up": "sum by (job) (up) * 3", "nan": "0/0", "range": "up[1m]", "bad": "up{"}
    with prometheus(tmp_path) as url:
        for name, query in queries.items():
            await bench.add(name, MetricSourceSpec(PromQuery(url, query), dimensions={"at": "x"}))
        assert await bench.value("up", job="b", at="x") == 3
        assert await bench.trouble("nan") == "the query gives no number"
        assert "range of values" in await bench.trouble("range")
        assert "parse error" in await bench.trouble("bad")


@pytest.mark.long
async def test_a_slow_or_huge_source_delays_no_other_and_no_secret_is_shown(bench):
    async def handle(request):
        if request.query["query"] == "slow":
            await asyncio.Event().wait()
        if request.query["query"] == "huge":
            return web.Response(body=b" " * 5 * 2**20)
        return web.Response(status=401, text=f"bad {request.headers['Authorization']}")

    async with RawTestServer(handle) as server:
        await bench.add_secret("login", token="open-sesame")
        for name in ("slow", "huge", "echo"):
            query = PromQuery(str(server.make_url("/")), name)
            await bench.add(name, MetricSourceSpec(query, secret_name="login"))
        assert await bench.trouble("huge") == "its answer is over 4 MiB"
        assert await bench.trouble("echo") == "it answered with status 401: bad [secret]"
        health = bench.service.health()
        assert (health.ready, health.details["sources"]["polled"]) == (True, 2)


QUERY = {"address": "http://p", "query": "up"}


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ({"interval": 5}, "must have just one of redis, http"),
        ({"prometheus": QUERY | {"address": "http://a:sesame@p"}}, "Use secretName"),
        ({"prometheus": QUERY | {"address": "p:9090"}}, "is not a URL"),
        ({"prometheus": QUERY, "interval": "100ms"}, "from 1s to 10m"),
        ({"prometheus": QUERY, "namespace": "tidelog"}, "Choose another"),
        ({"redis": {"list": "a"}}, "needs an address"),
        ({"redis": {"address": "r", "list": "a", "stream": "a"}}, "just one of list and stream"),
        ({"redis": {"address": "r", "list": "a", "group": "a"}}, "is for a stream"),
        ({"redis": {"address": "r:x", "list": "a"}}, "Write HOST:PORT"),
        ({"redis": {"address": ":sesame@r", "list": "a"}}, "holds credentials"),
        ({"redis": {"address": "r", "list": "a", "password": "sesame"}}, "in a Secret"),
        ({"http": {"url": "http://p?api_key=sesame", "jsonPath": "{.a}"}}, "holds credentials"),
        ({"http": {"url": "http://p", "jsonPath": "a"}}, "is not a JSONPath"),
        ({"prometheus": QUERY, "valueFrom": {"token": {}}}, "just one of secretKeyRef"),
        ({"jetStream": {"stream": "a.>", "consumer": "b"}}, "a name with no space"),
    ],
)
def test_a_source_that_could_not_work_is_refused(spec, error):
    (found,) = map(str, read(resource("MetricSource", spec=spec)).errors)
    assert error in found
    assert "sesame" not in found
