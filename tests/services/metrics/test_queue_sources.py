"""Queues in a real Redis, a real NATS's monitoring port, and JSON pages."""

import asyncio
import json
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from subprocess import DEVNULL, Popen

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from nats.errors import Error as NatsError

from tests.support.manifests import resource, workload
from tests.support.nats import NatsServer
from tests.support.redis_server import redis_server
from tests.support.sources import fill_queue
from tests.support.waiting import eventually
from tidelog.local.home.ports import pick_port
from tidelog.shared.backend.connection import connect
from tidelog.shared.model.alarms.metric_source import CronWindow
from tidelog.shared.ports import listens


async def assert_fails(bench, name, trouble):
    assert trouble in await bench.trouble(name)
    assert await bench.published(name) is None


async def test_a_redis_queues_depth_is_the_work_that_is_not_done(bench, tmp_path):
    with redis_server(tmp_path) as (redis, address):
        redis.rpush("jobs", *"abc")
        redis.zadd("delayed", {"a": 1, "b": 2})
        for stream in ("events", "holed"):
            ids = [redis.xadd(stream, {"n": n}) for n in range(7)]
            redis.xgroup_create(stream, "workers", "0")
            redis.xreadgroup("workers", "a", {stream: ">"}, count=3)
            redis.xack(stream, "workers", ids[0])
        redis.xdel("holed", ids[5])
        assert redis.xinfo_groups("holed")[0].get("lag") is None
        group = {"stream": "events", "group": "workers"}
        cases = {
            "list": ({"list": "jobs"}, 3),
            "sorted": ({"list": "delayed"}, 2),
            "empty": ({"list": "none"}, 0),
            "elsewhere": ({"list": "jobs", "database": 1}, 0),
            "stream": ({"stream": "events"}, 7),
            "group": (group, 6),
            "waiting": (group | {"count": "waiting"}, 4),
            "held": (group | {"count": "unacknowledged"}, 2),
            "holed": (group | {"stream": "holed"}, 5),
        }
        for name, (fields, _) in cases.items():
            await bench.source(name, redis={"address": address} | fields)
        await bench.source("new", redis={"address": address, "stream": "events", "group": "new"})
        assert {n: await bench.value(n) for n in cases} == {n: c[1] for n, c in cases.items()}
        assert "has no group new" in await bench.trouble("new")
        assert await bench.published("new") == 7


async def test_a_redis_that_cannot_be_read_is_not_an_empty_queue(bench, tmp_path):
    with redis_server(tmp_path, "sesame") as (redis, address):
        redis.rpush("jobs", "a")
        redis.set("text", "a")
        await bench.add_secret("right", password="sesame\n")
        await bench.add_secret("wrong", password="barley")
        await bench.add_secret("other", pw="sesame")
        jobs = {"address": address, "list": "jobs"}
        await bench.source("right", redis=jobs, secretName="right")
        assert await bench.value("right") == 1
        cases = {
            "wrong": (jobs, "wrong", "it refused the credentials"),
            "none": (jobs, None, "it needs a password"),
            "other": (jobs, "other", "Secret/other needs the key password"),
            "lost": (jobs, "lost", "there is no Secret/lost"),
            "text": (jobs | {"list": "text"}, "right", "is not a list: it is a string"),
            "list": ({"address": address, "stream": "jobs"}, "right", "is not a stream"),
            "database": (jobs | {"database": 99}, "right", "DB index is out of range"),
            "down": (jobs | {"address": f"127.0.0.1:{pick_port()}"}, None, "cannot be reached"),
        }
        for name, (queue, secret, _) in cases.items():
            await bench.source(name, redis=queue, secretName=secret)
        for name, (*_, trouble) in cases.items():
            await assert_fails(bench, name, trouble)


async def test_an_address_can_come_from_a_workloads_variable(bench, tmp_path):
    with redis_server(tmp_path, "se/same") as (redis, address):
        redis.rpush("jobs", *"ab")
        app = workload("Deployment")
        app["spec"]["template"]["spec"]["containers"][0] |= {
            "envFrom": [{"configMapRef": {"name": "config"}, "prefix": "REDIS_"}],
            "env": [
                {"name": "PW", "valueFrom": {"secretKeyRef": {"name": "login", "key": "pw"}}},
                {"name": "URL", "value": "redis://:$(PW)@$(REDIS_AT)/0"},
            ],
        }
        await bench.add_secret("login", pw="se%2Fsame")
        await bench.apply(resource("ConfigMap", "config", data={"AT": address}), app)
        for name in ("URL", "TYPO"):
            ref = {"workload": {"kind": "Deployment", "name": "web"}, "name": name}
            await bench.source(name, redis={"list": "jobs"}, valueFrom={"address": {"envRef": ref}})
        assert await bench.value("URL") == 2
        await assert_fails(bench, "TYPO", "Deployment/web has no value for the variable TYPO")


async def test_a_json_page_gives_a_number_or_says_why_not(bench):
    page = '{"n": 4, "q": "1.5k", "all": [{"n": 1}, {"n": 2}], "no": null, "t": "", "b": false, '
    page += '"nan": NaN}'

    async def handle(request):
        if request.path == "/echo":
            return web.Response(status=403, text=f"bad {request.query['k']}")
        return web.Response(text=page if request.path == "/" else "<html>")

    async with RawTestServer(handle) as server:
        url = str(server.make_url("/"))
        good = {"n": 4, "q": 1500, "all[*].n": 3}
        bad = {
            "gone": "nothing in its answer matches {.gone}",
            "no": "{.no} is null, not a number",
            "t": "is text",
            "b": "is true or false",
            "all": "is a list",
            "nan": "is not a finite number",
        }
        names = {path: f"s{index}" for index, path in enumerate(good | bad)}
        for path, name in names.items():
            await bench.source(name, http={"url": url, "jsonPath": f"{{.{path}}}"})
        await bench.source("html", http={"url": f"{url}html", "jsonPath": "{.n}"})
        await bench.add_secret("login", key="open-sesame")
        key = {"query.k": {"secretKeyRef": {"name": "login", "key": "key"}}}
        await bench.source("echo", http={"url": f"{url}echo", "jsonPath": "{.n}"}, valueFrom=key)
        assert {path: await bench.value(names[path]) for path in good} == good
        for path, trouble in bad.items():
            await assert_fails(bench, names[path], trouble)
        await assert_fails(bench, "html", "its answer is not JSON")
        assert await bench.trouble("echo") == "it answered with status 403: bad [secret]"


async def test_a_rabbitmq_queue_is_found_by_its_virtual_host(bench):
    queue = {"messages": 9, "messages_ready": 6, "message_stats": {"publish_details": {"rate": 2}}}
    pages = {
        "/api/queues/%2F/jobs": queue,
        "/mq/api/queues/shop/a%2Fb": queue | {"messages": 1},
        "/api/queues/%2F/unmeasured": {"name": "unmeasured"},
    }

    async def handle(request):
        path = request.raw_path.partition("?")[0]
        if "use_regex" in request.query:
            return web.json_response({"items": [queue] * request.query["name"].count(".")})
        return web.Response(text=json.dumps(pages.get(path)), status=200 if path in pages else 404)

    async with RawTestServer(handle) as server:
        url = str(server.make_url("/"))
        cases = {
            "all": ({}, 9),
            "waiting": ({"count": "waiting"}, 6),
            "rate": ({"count": "publishRate"}, 2),
            "vhost": ({"url": f"{url}mq/shop", "queue": "a/b"}, 1),
            "many": ({"queue": "j..s", "combine": "sum"}, 18),
            "typo": ({"queue": "job"}, "status 404"),
            "unmeasured": ({"queue": "unmeasured"}, "missing required field `messages`"),
            "none": ({"combine": "sum"}, "no queue matches jobs"),
        }
        for name, (fields, _) in cases.items():
            await bench.source(name, rabbitmq={"url": url, "queue": "jobs"} | fields)
        for name, (_, expected) in cases.items():
            if isinstance(expected, str):
                await assert_fails(bench, name, expected)
            else:
                assert await bench.value(name) == expected


async def test_a_fallback_is_published_after_enough_failures_and_the_trouble_stays(bench):
    queue = {"address": f"127.0.0.1:{pick_port()}", "list": "jobs"}
    await bench.source("a", redis=queue, interval=1, fallback={"failureThreshold": 1, "value": 30})
    await assert_fails(bench, "a", "it cannot be reached")
    await eventually(lambda: not bench.service._polling.failures)  # noqa: SLF001
    assert (
        await bench.trouble("a") == "it cannot be reached. Its fallback, 30, is published instead"
    )
    assert await bench.published("a") == 30


@pytest.mark.parametrize(
    ("start", "end", "open_hours"),
    [("0 9 * * *", "0 12 * * *", [8, 9, 10]), ("0 23 * * *", "0 2 * * *", [0, 22, 23])],
)
def test_a_window_is_open_from_its_start_until_its_end(start, end, open_hours):
    window = CronWindow(start, end, 3, "Europe/Paris")
    times = {hour: datetime(2030, 1, 7, hour, tzinfo=UTC).timestamp() for hour in range(24)}
    assert [hour for hour, time in times.items() if window.value_at(time)[0]] == open_hours


def nats_trigger(port, consumer="workers"):
    metadata = {"natsServerMonitoringEndpoint": f"127.0.0.1:{port}", "account": "$G"}
    metadata |= {"stream": "JOBS", "consumer": consumer}
    return {"type": "nats-jetstream", "metadata": metadata}


def scaled_object(*triggers):
    spec = {"scaleTargetRef": {"name": "web"}, "triggers": triggers}
    header = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject"}
    return header | {"metadata": {"name": "web"}, "spec": spec}


async def test_kedas_trigger_reads_a_real_monitoring_page(bench, nats_program, tmp_path_factory):
    port = pick_port()
    server = NatsServer(
        nats_program, tmp_path_factory.mktemp("nats"), "-a", "127.0.0.1", "-m", str(port)
    )
    try:
        async with connect(server.url, name="test") as theirs:
            await fill_queue(theirs.js)
        await bench.apply(scaled_object(nats_trigger(port), nats_trigger(port, "typo")))
        assert await bench.value("web-s0-nats-jetstream", namespace="default") == 6
        await assert_fails(bench, "web-s1-nats-jetstream", "no stream JOBS with a consumer typo")
    finally:
        server.kill()


@pytest.mark.long
async def test_in_a_nats_cluster_only_the_consumers_leader_is_believed(
    bench, nats_program, tmp_path
):
    client, route, monitor = pick_port(), pick_port(), pick_port()
    hosts = [f"127.0.0.{n}" for n in (1, 2, 3)]
    routes = ",".join(f"nats://{host}:{route}" for host in hosts)
    with ExitStack() as stack:
        for host in hosts:
            flags = f"-js -n n{host[-1]} -a {host} -p {client} -m {monitor} --cluster_name c "
            flags += f"--cluster nats://{host}:{route} --routes {routes} -sd"
            command = [nats_program, *flags.split(), tmp_path / host]
            stack.callback(stack.enter_context(Popen(command, stderr=DEVNULL)).kill)
        await eventually(lambda: all(listens(host, client) for host in hosts))
        async with connect(f"nats://127.0.0.1:{client}", name="test") as theirs:
            for _ in range(40):
                with suppress(NatsError):
                    await theirs.js.add_stream(name="JOBS", subjects=["jobs"], num_replicas=3)
                    break
                await asyncio.sleep(0.5)
            await theirs.js.add_consumer("JOBS", durable_name="workers")
            for _ in range(7):
                await theirs.js.publish("jobs", b"")
        for host in hosts:
            consumer = {"url": f"http://{host}:{monitor}", "stream": "JOBS", "consumer": "workers"}
            await bench.source(host, jetStream=consumer)
        assert [await bench.value(host) for host in hosts] == [7, 7, 7]
