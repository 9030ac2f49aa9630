"""The cluster file, the homes that it makes into nodes, and the servers that are refused."""

import asyncio
import json
import os
import socket
import ssl
from contextlib import asynccontextmanager, closing
from unittest.mock import AsyncMock

import click
import pytest
from click.testing import CliRunner

from tests.support.tidelog import Tidelog
from tests.support.waiting import wait_for
from tidelog.cli import main
from tidelog.local.home.folder import NATS, SUPERVISOR, Home
from tidelog.local.home.ports import pick_port
from tidelog.local.hosts import certificates
from tidelog.local.hosts.cluster import configure_node, write_cluster_file
from tidelog.local.programs import lookup, node_version
from tidelog.local.supervision import nats_watchdog
from tidelog.shared.backend.connection import ConnectionEnded, client_tls_context, connect
from tidelog.shared.backend.jetstream import LOG_STREAM

# Only the first is ever started, and the others are this machine's too.
ADDRESSES = ["localhost", "127.0.0.2", "127.0.0.3"]


@pytest.fixture
def file(tmp_path):
    write_cluster_file(tmp_path / "cluster.json", ADDRESSES, pick_port(), pick_port())
    return tmp_path / "cluster.json"


@pytest.fixture
def home(tmp_path):
    return Home.prepare(tmp_path / "home", nats_port=pick_port(), api_port=pick_port())


def test_the_file_is_private_and_is_never_replaced(tmp_path):
    def write(*addresses):
        return CliRunner().invoke(main, ["cluster", str(file), *addresses])

    file = tmp_path / "cluster.json"
    assert "--cluster cluster.json --address b\n" in write("a", "b", "c").stdout
    written = file.read_bytes()
    assert file.stat().st_mode & 0o777 == 0o600
    assert write("a", "b", "c").exit_code == 0
    assert "another cluster's keys" in write("a", "b", "d").stderr
    assert "an address of its own" in write("a", "b", "b").stderr
    assert file.read_bytes() == written


def test_a_node_takes_its_name_and_credentials_from_the_file_and_keeps_its_address(home, file):
    node = configure_node(home, file, "localhost")
    assert (node.profile.host, node.profile.token) == (
        "node-1",
        json.loads(file.read_text())["token"],
    )
    assert configure_node(Home.open(home.path), file, None) == node
    with pytest.raises(click.ClickException, match="address cannot change"):
        node.profile.with_location("127.0.0.2", None, None)


def test_a_node_must_be_one_that_the_file_names(home, file):
    with pytest.raises(click.ClickException, match=r"localhost, 127\.0\.0\.2, 127\.0\.0\.3"):
        configure_node(home, file, "127.0.0.4")


def test_a_home_with_a_log_never_becomes_a_node(home, file):
    (home.streams_directory / LOG_STREAM).mkdir(parents=True)
    with pytest.raises(click.ClickException, match="would erase"):
        configure_node(home, file, "localhost")
    assert Home.open(home.path) == home


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-200],
        lambda text: text.replace("PRIVATE KEY-----\\n", "PRIVATE KEY-----\\nx", 1),
        lambda text: text.replace('"token": "', '"token": "a b'),
        lambda _: "",
    ],
)
def test_a_damaged_file_is_refused_and_not_quoted(home, file, damage):
    token = json.loads(file.read_text())["token"]
    file.write_text(damage(file.read_text()))
    with pytest.raises(click.ClickException, match="Copy it again") as refusal:
        configure_node(home, file, "localhost")
    assert token not in refusal.value.message


@pytest.mark.long
def test_a_node_hears_only_peers_with_a_certificate_of_its_own_authority(
    nats_program, file, tmp_path
):
    def stays_open(certificate):
        tls = client_tls_context(certificates.authority(home))
        if certificate:
            tls.load_cert_chain(certificate)
        try:
            with (
                socket.create_connection(("localhost", home.profile.cluster.port), 10) as plain,
                tls.wrap_socket(plain, server_hostname="localhost") as secure,
            ):
                return secure.recv(4) == b"INFO"
        except (ssl.SSLError, ConnectionError):
            return False

    node = Tidelog(tmp_path / "node")
    try:
        assert (
            "waits for"
            in node.up("--one-process", "--cluster", file, "--address", "localhost").stdout
        )
        home = Home.open(node.home)
        wait_for(lambda: stays_open(home.certificate_file))
        assert not stays_open(None)
    finally:
        node.down()


@pytest.fixture
def node(home, file, monkeypatch):
    """A node that has never run, with 2.10.27 installed and 2.15.1 fetched."""
    servers = [home.path / "2.10.27", home.path / "2.15.1"]
    for server in servers:
        server.write_text(f"#!/bin/sh\necho nats-server: v{server.name}\n")
        server.chmod(0o755)
    monkeypatch.setattr(lookup, "_places", lambda _: servers)
    monkeypatch.setattr(lookup, "_refresh", lambda *_, **__: None)
    return configure_node(home, file, "localhost")


def peers_run(monkeypatch, *versions):
    running = dict(zip(("node-2", "node-3"), versions, strict=False))
    for module in (node_version, nats_watchdog):
        monkeypatch.setattr(module, "peer_versions", lambda _: running)


@pytest.mark.parametrize(
    ("has_log", "peers", "version"),
    [
        (False, [], "2.15.1"),
        (False, [(2, 10, 27)], "2.10.27"),
        (True, [], "2.10.27"),
        (True, [(2, 15, 1)], "2.15.1"),
    ],
)
def test_a_node_keeps_the_server_of_its_first_start(node, monkeypatch, has_log, peers, version):
    if has_log:
        (node.streams_directory / LOG_STREAM).mkdir(parents=True)
    peers_run(monkeypatch, *peers)
    assert node_version.find_server(node).name == version
    (node.streams_directory / LOG_STREAM).mkdir(parents=True, exist_ok=True)
    peers_run(monkeypatch)
    assert node_version.find_server(node).name == version


@pytest.mark.parametrize(
    ("pinned", "peers", "refusal"),
    [
        ("2.15.1", [(2, 10, 27)], "set to nats-server 2.15.1, but node-2 runs 2.10.27"),
        ("2.12.6", [], "2.12.6, which is not installed"),
        (None, [(2, 12, 6)], "2.12.6, which is not installed"),
        ("\0\0\0", [], "nats-version must hold"),
    ],
)
def test_a_node_refuses_to_run_another_server(node, monkeypatch, pinned, peers, refusal):
    if pinned:
        node.nats_version_file.write_text(pinned)
    peers_run(monkeypatch, *peers)
    with pytest.raises(click.ClickException, match=refusal):
        node_version.find_server(node)


@pytest.mark.parametrize(
    ("peers", "killed"), [([(2, 10, 27)] * 2, [123]), ([(2, 10, 27), (2, 15, 1)], []), ([], [])]
)
def test_a_server_that_matches_no_other_node_is_stopped(node, monkeypatch, peers, killed):
    pids, signalled = {SUPERVISOR: [1], NATS: [123]}, []
    node.nats_version_file.write_text("2.15.1")
    peers_run(monkeypatch, *peers)
    monkeypatch.setattr(Home, "pid", lambda _, name: pids[name].pop() if pids[name] else None)
    monkeypatch.setattr(nats_watchdog, "_is_replicating", AsyncMock(return_value=True))
    monkeypatch.setattr(nats_watchdog, "_CHECK_SECONDS", 0)
    monkeypatch.setattr(os, "kill", lambda pid, _: signalled.append(pid))
    nats_watchdog.watch_nats(node)
    assert signalled == killed


@asynccontextmanager
async def server_that_says(**info):
    """Just enough of NATS to be connected to."""

    async def greet(reader, writer):
        with closing(writer):
            writer.write(f"INFO {json.dumps(info | {'max_payload': 2**20})}\r\n".encode())
            async for line in reader:
                writer.write(b"PONG\r\n" * line.startswith(b"PING"))

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as server:
        yield f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest.mark.parametrize("version", ["2.9.10", "2.10.26"])
async def test_a_server_too_old_to_fence_safely_is_refused_for_a_cluster(version):
    async with server_that_says(version=version, cluster="theirs") as url:
        with pytest.raises(ConnectionEnded, match=f"nats-server {version}.*2.10.27 or newer"):
            async with connect(url, name="test"):
                pass


@pytest.mark.parametrize("info", [{"version": "2.9.10"}, {"version": "2.10.27", "cluster": "c"}])
async def test_an_old_server_alone_and_a_new_one_in_a_cluster_are_taken(info):
    async with server_that_says(**info) as url, connect(url, name="test") as connection:
        assert connection.client.is_connected
