import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from tests.support.manifests import resource
from tidelog.cli.api.event_log import read_log
from tidelog.cli.client import Client
from tidelog.cli.subcommands.rollout_status import status
from tidelog.cli.terminal import Failure, aligned
from tidelog.local.home.ports import pick_port


@contextmanager
def scripted_gateway(monkeypatch, *replies):
    """Sends each reply to one request, and then hangs up. Gives the requests that came."""
    requests = []

    def serve():
        for reply in replies:
            with listener.accept()[0] as connection:
                requests.append(connection.recv(2**16).decode())
                connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        monkeypatch.setenv("TIDELOG_API_URL", f"http://127.0.0.1:{listener.getsockname()[1]}")
        monkeypatch.setenv("TIDELOG_TOKEN", "token")
        server = threading.Thread(target=serve)
        server.start()
        yield requests
        server.join()


def chunked(text, *, whole):
    head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"
    end = "0\r\n\r\n" if whole else ""
    return f"{head}{len(text):x}\r\n{text}\r\n{end}".encode()


def events(*places):
    return "".join(json.dumps({"position": p, "index": i}) + "\n" for p, i in places)


def test_a_command_whose_answer_is_lost_is_repeated_with_the_same_id(monkeypatch):
    with scripted_gateway(monkeypatch, b"", chunked("{}", whole=True)) as requests:
        assert Client().command("execute", {}) == {}
    assert requests[0] == requests[1]
    assert "Idempotency-Key: " in requests[0]


def test_a_sample_whose_answer_is_lost_is_not_sent_twice(monkeypatch):
    with scripted_gateway(monkeypatch, b""), pytest.raises(Failure, match="may or may not"):
        Client().once("POST", "metrics", {})


def test_a_log_that_breaks_in_mid_commit_resumes_without_loss_or_repeats(monkeypatch):
    cut = chunked(events((1, 0), (2, 0)) + '{"posi', whole=False)
    rest = chunked(events((2, 0), (2, 1), (3, 0)), whole=True)
    with scripted_gateway(monkeypatch, cut, rest) as requests:
        places = [tuple(event.values()) for event in read_log(Client(), {"follow": True})]
    assert places == [(1, 0), (2, 0), (2, 1), (3, 0)]
    assert "after=1 " in requests[1]


def test_rollout_status_waits_out_an_outage_until_its_timeout(monkeypatch):
    def progress(phase):
        said = {"kind": "Rollout", "name": "web", "phase": phase, "message": "so it is"}
        return chunked(json.dumps(said), whole=True)

    problem = json.dumps({"status": 503, "errors": ["NATS is down."], "warnings": []})
    outage = f"HTTP/1.1 503 No\r\nContent-Type: application/problem+json\r\n\r\n{problem}".encode()
    with scripted_gateway(monkeypatch, progress("Paused"), outage, progress("Healthy")):
        assert CliRunner().invoke(status, ["ro/web"]).exit_code == 0
    with scripted_gateway(monkeypatch, outage), pytest.raises(Failure, match="NATS is down"):
        Client().poll("rollout", {}, until=0)


def test_a_proxy_is_not_used_for_loopback(monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{pick_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with scripted_gateway(monkeypatch, chunked("{}", whole=True)):
        assert Client(retry_seconds=0).get("status", {}) == {}


def test_a_gateway_that_is_down_or_is_something_else_is_named(monkeypatch):
    moved = b"HTTP/1.1 302 Found\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n"
    with scripted_gateway(monkeypatch, moved), pytest.raises(Failure, match="answered 302 Found"):
        Client().get("status", {})
    with pytest.raises(Failure, match=r"the gateway at \S+ is not running") as failure:
        Client(retry_seconds=0).command("scale", {})
    assert "may still" not in failure.value.message


@pytest.mark.long
def test_commands_and_a_followed_log_ride_out_a_killed_gateway(cli):
    with cli.following("log", "cm", "-f", "-o", "json") as (process, line):
        for name in "ab":
            assert cli.apply(resource("ConfigMap", name)) == f"configmap/{name} created\n"
            assert json.loads(line())["resource"] == f"ConfigMap/{name}"
            if name == "a":
                os.kill(cli.tidelog.pids()["gateway"], signal.SIGKILL)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), "Traceback" in process.stderr.read()) == (130, False)


def test_no_verb_loads_a_heavy_library_just_to_start():
    script = (
        "import sys; from tidelog.cli import main; main(['--help'], standalone_mode=False); "
        "import tidelog.cli.input_files; "
        "sys.exit(sorted({'aiohttp', 'nats', 'structlog'} & {*sys.modules}) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_column_ends_at_a_line_without_one():
    rows = [["Name:", "a"], ["Longer name:", "b"], ["Section:"], ["  x:", "c"]]
    assert aligned(rows, gap=2) == ["Name:         a", "Longer name:  b", "Section:", "  x:  c"]
