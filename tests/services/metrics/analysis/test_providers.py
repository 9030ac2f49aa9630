"""The providers that ask a server, against real ones on loopback."""

import asyncio
import json
import math
import time
from base64 import b64encode
from urllib.parse import quote

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.analysis import metric, template
from tests.support.prometheus import prometheus
from tidelog.local.home.ports import pick_port
from tidelog.services.metrics.analysis.http_providers import ask
from tidelog.shared.model.analysis.measurements import Fault, Json, Scalar, Vector
from tidelog.shared.model.log import codec

KEY = "t0p/s3cret+v@lue"


async def measure(kind, secrets=None, **fields):
    provider = template(metric(provider={kind: fields})).spec.metrics[0].provider
    return await ask(getattr(provider, kind), secrets or {}, time.time())


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with prometheus(tmp_path_factory.mktemp("prometheus")) as url:
        yield url


@pytest.mark.long
async def test_prometheus_gives_a_list_for_a_vector_or_a_range_and_a_number_for_a_scalar(address):
    async def query(promql, **more):
        return await measure("prometheus", address=f"{address}/", query=promql, **more)

    span = {"start": 'now() - duration("1m")', "end": "now()", "step": "30s"}
    assert await query("up / 4") == Vector((0.25, 0.25))
    assert await query("scalar(sum(up))") == Scalar(2)
    assert await query("vector(0.5)", rangeQuery=span) == Vector((0.5, 0.5, 0.5))
    assert await query("no_such_metric") == Vector(())
    stored = codec.decoder(Vector)(codec.encode(await query("vector(0) / 0")))
    assert math.isnan(stored.values[0])
    assert "it refused the query: invalid parameter" in (await query("sum(")).message
    assert "gives text" in (await query('"a"')).message


@pytest.mark.long
async def test_prometheus_does_not_quote_a_secret_back(address):
    fault = await measure("prometheus", {"k": "hunter2"}, address=address, query="up {{args.k}}")
    assert 'unexpected identifier "[secret]"' in fault.message


@pytest.fixture
async def serve():
    servers = []

    async def start(answer):
        async def handle(request):
            given = await answer(request) if callable(answer) else answer
            return given if isinstance(given, web.Response) else web.json_response(given)

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", handle)
        servers.append(TestServer(app, host="127.0.0.1", handler_cancellation=True))
        await servers[-1].start_server()
        return f"http://127.0.0.1:{servers[-1].port}"

    yield start
    for server in servers:
        await server.close()


async def echo(request):
    return {
        "method": request.method,
        "url": request.raw_path,
        "query": dict(request.query),
        "headers": {name.lower(): value for name, value in request.headers.items()},
        "body": await request.text(),
    }


async def test_web_gives_the_first_match_of_its_json_path(serve):
    url = await serve({"rates": [0.5, 1]})
    assert await measure("web", url=url, jsonPath="{$.rates[*]}") == Json("0.5")
    assert (
        "nothing in its answer matches" in (await measure("web", url=url, jsonPath="{.a}")).message
    )


async def test_web_passes_on_as_text_what_is_not_json(serve):
    assert await measure("web", url=await serve(web.Response(text="all well"))) == Json(
        '"all well"'
    )


async def test_web_sends_its_method_headers_and_body(serve):
    result = await measure(
        "web",
        url=await serve(echo),
        method="POST",
        headers=[{"key": "X-Team", "value": "shop"}],
        jsonBody={"n": 1, "text": "1", "list": [True, None]},
    )
    seen = json.loads(result.text)
    assert (seen["method"], seen["headers"]["x-team"]) == ("POST", "shop")
    assert seen["headers"]["content-type"] == "application/json"
    assert json.loads(seen["body"]) == {"n": 1, "text": "1", "list": [True, None]}


async def test_a_token_is_fetched_sent_and_not_kept(serve):
    async def issue(request):
        assert request.headers["Authorization"] == f"Basic {b64encode(b'me:pw').decode()}"
        assert dict(await request.post()) == {"grant_type": "client_credentials", "scope": "a b"}
        return {"access_token": "issued"}

    oauth = {
        "tokenUrl": await serve(issue),
        "clientId": "me",
        "clientSecret": "pw",
        "scopes": ["a", "b"],
    }
    path = "{.headers.authorization}"
    result = await measure(
        "web", url=await serve(echo), authentication={"oauth2": oauth}, jsonPath=path
    )
    assert result == Json('"Bearer [secret]"')


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda: web.Response(status=503, text="busy"), "answered with status 503: busy"),
        (lambda: web.Response(body=b" " * 5 * 2**20), "its answer is over 4 MiB"),
        (lambda: ["x" * 100] * 1000, "the result is over 64 KiB"),
        (lambda: web.Response(text="[" * 60 + "]" * 60), "nests"),
        (lambda: web.Response(text="[" * 100_000), "nests"),
    ],
)
async def test_a_bad_answer_is_a_short_fault(serve, answer, words):
    message = (await measure("web", url=await serve(answer()))).message
    assert words in message
    assert len(message) < 500


async def test_a_server_that_is_dead_or_silent_or_not_prometheus_is_a_fault(serve):
    silent = await serve(lambda _: asyncio.Event().wait())
    assert "within 1s" in (await measure("web", url=silent, timeoutSeconds=1)).message
    dead = f"http://127.0.0.1:{pick_port()}"
    assert await measure("web", url=dead) == Fault(
        f"asking {dead} failed: it cannot be reached (Connection refused)"
    )
    other = await measure("prometheus", address=await serve({}), query="up")
    assert "does not answer as Prometheus does" in other.message


@pytest.mark.parametrize("status", [200, 403])
async def test_a_secret_reaches_the_server_and_does_not_come_back(serve, status):
    received = []

    async def echo_with_status(request):
        received.append(seen := await echo(request))
        said = {"as key": {KEY: 1}, "url": seen["url"], "auth": seen["headers"]["authorization"]}
        return web.Response(status=status, text=json.dumps(said | seen).replace("/", "\\/"))

    url = await serve(echo_with_status)
    result = await measure(
        "web",
        {"key": KEY, "url": f"{url}/hooks/abcdefgh1234?sig={quote('x/y+z', safe='')}\n"},
        url="{{args.url}}",
        method="PUT",
        body="key={{ args.key }}",
        headers=[{"key": "X-Key", "value": "{{args.key}}"}],
        authentication={"basicAuth": {"username": "me", "password": "{{args.key}}"}},
    )
    assert (received[0]["headers"]["x-key"], received[0]["query"]) == (KEY, {"sig": "x/y+z"})
    stored = codec.encode(result).decode()
    assert "[secret]" in stored
    for trace in ("s3cret", "abcdefgh", "y+z", "y%2B", received[0]["headers"]["authorization"][6:]):
        assert trace not in stored


@pytest.mark.parametrize("url", ["s3cret", "http://[s3cret", "http://127.0.0.1:{port}/s3cret"])
async def test_a_secret_url_that_does_not_work_is_not_named(url):
    fault = await measure("web", {"url": url.format(port=pick_port())}, url="{{args.url}}")
    assert fault.message.startswith("asking {{args.url}} failed: ")
    assert "s3cret" not in fault.message


async def test_a_secret_that_comes_back_as_a_number_is_taken_out_too(serve):
    url = await serve([482913, 1]) + "?pin={{args.pin}}"
    assert await measure("web", {"pin": "482913"}, url=url) == Json('["[secret]", 1.0]')


async def test_headers_do_not_follow_a_redirect(serve):
    elsewhere = await serve(echo)

    async def redirect(_):
        return web.Response(status=302, headers={"Location": elsewhere})

    url, headers = await serve(redirect), [{"key": "X-Key", "value": "k"}]
    assert await measure("web", url=url, jsonPath="{.method}") == Json('"GET"')
    assert "status 302" in (await measure("web", url=url, headers=headers)).message
