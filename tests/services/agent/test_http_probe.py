"""An HTTP probe against a real server, case by case as the kubelet decides."""

import asyncio

import pytest

from tidelog.services.agent import http_probe
from tidelog.shared.model.compute.probes import Header, HttpGet


def redirect(to, status=302):
    return f"HTTP/1.1 {status} X\r\nLocation: {to}\r\nSet-Cookie: a=b\r\nContent-Length: 0\r\n\r\n"


PAGES = {
    "/ok": "HTTP/1.1 200 X\r\nContent-Length: 0\r\n\r\n",
    "/bad": "HTTP/1.1 503 X\r\nContent-Length: 0\r\n\r\n",
    "/large-header": f"HTTP/1.1 200 X\r\nPolicy: {'x' * 30_000}\r\nContent-Length: 0\r\n\r\n",
    "/endless": f"HTTP/1.1 200 X\r\n\r\n{'x' * 20_000}",
    "/stalled": "HTTP/1.1 200 X\r\nContent-Length: 5\r\n\r\n",
    "/silent": "",
    "/nowhere": "HTTP/1.1 302 X\r\nContent-Length: 0\r\n\r\n",
    "/not-modified": redirect("/bad", 304),
    "/elsewhere": redirect("http://localhost:1/bad"),
    "/container-port": redirect("http://127.0.0.1:8000/bad"),
    "/undeclared-port": redirect("http://127.0.0.1:1/ok"),
    **{f"/{status}": redirect("bad", status) for status in (301, 302, 303, 307, 308)},
    **{f"/hops/{n}": redirect(f"/hops/{n - 1}" if n > 1 else "/ok") for n in range(1, 11)},
}


@pytest.fixture
async def probe():
    async def answer(reader, writer):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        path = first.split()[1]
        run.requests.append((path, dict(line.split(": ", 1) for line in lines)))
        if path != "/dropped":
            writer.write(PAGES.get(path, PAGES["/ok"]).encode())
            await reader.read()
        writer.close()

    async def run(path, timeout=20, **headers):
        action = HttpGet(8000, path, http_headers=tuple(Header(*h) for h in headers.items()))
        return await http_probe.get(action, "127.0.0.1", port, {8000: port}, timeout=timeout)

    run.requests = []
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        yield run


@pytest.mark.parametrize(
    "path",
    ["/ok", "/large-header", "/endless", "/nowhere", "/not-modified", "/elsewhere", "/hops/9"],
)
async def test_what_passes(probe, path):
    assert await probe(path) == ""


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        *((f"/{status}", "gave 503") for status in (301, 302, 303, 307, 308)),
        ("/container-port", "gave 503"),
        ("/undeclared-port", "was redirected to a port that the pod does not declare"),
        ("/hops/10", "was redirected 10 times"),
    ],
)
async def test_a_redirect_within_the_pod_is_followed(probe, path, problem):
    assert await probe(path) == f"GET {path} {problem}"


async def test_a_dropped_request_fails_and_is_not_sent_again(probe):
    assert "got no answer" in await probe("/dropped")
    assert len(probe.requests) == 1


async def test_silence_is_a_timeout_but_a_stalled_body_is_no_result(probe):
    with pytest.raises(TimeoutError):
        await probe("/silent", timeout=0.05)
    with pytest.raises(http_probe.Inconclusive):
        await probe("/stalled", timeout=1)


async def test_the_request_is_the_kubelets(probe):
    await probe("/a%2Fb/../c d?x=%41&y")
    [(path, headers)] = probe.requests
    assert path == "/a%2Fb/../c%20d?x=%41&y"
    assert headers.pop("User-Agent").startswith("kube-probe/")
    assert headers.pop("Host").startswith("127.0.0.1:")
    assert headers == {"Accept": "*/*", "Connection": "close"}


async def test_given_headers_replace_the_defaults_and_outlast_a_redirect(probe):
    await probe("/hops/1", **{"host": "shop.test", "accept": "", "user-agent": "mine"})
    expected = {"Host": "shop.test", "User-Agent": "mine", "Connection": "close"}
    assert probe.requests == [("/hops/1", expected), ("/ok", expected)]
