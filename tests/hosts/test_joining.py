"""Joining, with both hosts on this machine's loopback."""

import asyncio
import json
import socket
import ssl
import stat
import subprocess
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import click
import nats
import pytest
from msgspec.structs import replace

from tests.support.tidelog import Tidelog
from tests.support.waiting import eventually, wait_for
from tidelog.local.home.folder import Home
from tidelog.local.home.ports import pick_port
from tidelog.local.hosts import certificates, joining
from tidelog.local.programs.nats_server import keep_certificate_fresh
from tidelog.shared.backend.connection import ConnectionEnded, client_tls_context, connect
from tidelog.shared.backend.interface import MAX_MESSAGE_BYTES
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.messages import image_lookup, pod_access

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def first(nats_program, tmp_path_factory):
    tidelog = Tidelog(tmp_path_factory.mktemp("first"))
    tidelog.port = pick_port()
    try:
        place = ("--address", "localhost", "--zone", "a", "--label", "disk=ssd")
        tidelog.up("--one-process", "--join-port", tidelog.port, *place)
        tidelog.invitation = SimpleNamespace(**tidelog.json("invite"))
        yield tidelog
    finally:
        tidelog.down()


@pytest.fixture
def way_in(first):
    return joining.read_token(first.invitation.token, ["localhost"], first.port)


def hosts(tidelog):
    return {host["metadata"]["name"]: host for host in tidelog.json("get", "hosts")["items"]}


def served_certificate(way_in):
    tls = client_tls_context(way_in.authority)
    with (
        socket.create_connection(("localhost", way_in.port)) as plain,
        tls.wrap_socket(plain, server_hostname="localhost") as secure,
    ):
        return secure.getpeercert()["serialNumber"]


def test_a_host_joins_keeps_its_settings_and_has_its_name_to_itself(
    first, stopped_tidelog, tmp_path
):
    further, invitation = stopped_tidelog, first.invitation
    join = ("join", invitation.server, "--name", "two")
    further.run(*join, "--token", "-", "--zone", "b", "--label", "gpu=1", input=invitation.token)
    assert stat.S_IMODE((further.home / "home.json").stat().st_mode) == 0o600
    assert list(further.json("status")["services"]) == ["agent", "router"]
    assert first.json("status")["services"]["agent.two"]["ready"]
    assert "on the first host" in further.run("get", "pods", check=False).stderr

    further.down()
    assert "permissions violation" not in (further.home / "tidelog.log").read_text()
    assert "agent is not up" in further.run("status", check=False).stderr
    other = Tidelog(tmp_path / "other")
    other.environ["TIDELOG_JOIN_TOKEN"] = invitation.token
    assert "two belongs to another machine" in other.run(*join, check=False).stderr
    assert not other.home.exists()

    further.up("--zone", "c", "--address", "localhost")
    further.run("join", invitation.server, "--token", invitation.token)
    specs = [host["spec"] for host in hosts(first).values()]
    places = [
        (spec["zone"], {k: v for k, v in spec["labels"].items() if "kubernetes.io/" not in k})
        for spec in specs
    ]
    assert sorted(places) == [("a", {"disk": "ssd"}), ("c", {"gpu": "1"})]

    assert hosts(first)["two"]["spec"]["address"] == "localhost"

    # As if both had found the name free at the same moment.
    further.down()
    profile = Home.open(further.home).profile
    loser = replace(profile, first_host=replace(profile.first_host, machine="another"))
    Home(further.home, loser).save()
    with further.popen("up", stderr=subprocess.PIPE) as up:
        try:
            assert any("two belongs to another machine" in line for line in up.stderr)
        finally:
            up.terminate()
    assert hosts(first)["two"]["spec"]["machine"] == profile.first_host.machine


def test_a_wrong_token_server_or_version_is_refused_in_so_many_words(way_in, tmp_path, monkeypatch):
    def refusal(**changes):
        with pytest.raises(click.ClickException) as caught:
            joining.check_join(replace(way_in, **changes), "new", None)
        return caught.value.message

    assert "refused the token" in refusal(password="wrong")
    another = certificates.authority(Home.prepare(tmp_path))
    assert "not the server that the token names" in refusal(authority=another)
    assert "not the server that the token names" in refusal(address="127.0.0.1")
    with pytest.raises(click.ClickException, match=r"Cannot reach .* refused"):
        joining.own_address(replace(way_in, port=pick_port()))
    monkeypatch.setattr(joining, "VERSION", "0.0.1")
    assert "this is 0.0.1" in refusal()


@pytest.mark.parametrize("damage", [lambda t: t[:-9], lambda t: t[1:], lambda _: "", "é{}".format])
def test_a_damaged_token_is_refused(first, damage):
    with pytest.raises(click.ClickException, match="tidelog invite"):
        joining.read_token(damage(first.invitation.token), ["localhost"], first.port)


def test_a_skewed_clock_gets_a_warning(way_in, monkeypatch):
    assert joining.check_join(way_in, "new", None)[1] == []
    monkeypatch.setattr(joining, "time", SimpleNamespace(time=lambda: time.time() - 600))
    (warning,) = joining.check_join(way_in, "new", None)[1]
    assert "behind the first host's" in warning


def test_a_home_with_a_tidelog_of_its_own_does_not_join(first):
    done = first.run(
        "join", first.invitation.server, "--token", first.invitation.token, check=False
    )
    assert "a Tidelog of its own" in done.stderr


def test_nobody_is_invited_until_the_host_has_an_address_of_its_own(stopped_tidelog):
    assert (
        "cannot reach 0.0.0.0" in stopped_tidelog.run("up", "--address=0.0.0.0", check=False).stderr
    )
    home = Home.prepare(stopped_tidelog.home)
    assert home.join_listener is None
    assert "--address" in stopped_tidelog.run("invite", check=False).stderr


def test_the_join_port_speaks_only_tls(first):
    with socket.create_connection(("localhost", first.port), timeout=10) as plain:
        plain.sendall(b"CONNECT {}\r\nPING\r\n")
        assert plain.recv(4096) == b""


async def test_the_join_port_takes_metrics_and_never_the_full_credential(first, way_in):
    def url(name):
        credential = first.env[name].removeprefix("nats://").partition("@")[0]
        return f"wss://{credential}@{first.invitation.server}"

    tls = client_tls_context(way_in.authority)
    with pytest.raises(ConnectionEnded, match="Authorization"):
        async with connect(url("TIDELOG_NATS_URL"), name="test", tls=tls):
            pass
    for address, trust in (
        (url("TIDELOG_METRICS_URL"), tls),
        (first.env["TIDELOG_METRICS_URL"], None),
    ):
        async with await nats.connect(address, tls=trust) as client:
            await client.publish(
                "tidelog.metrics.x", json.dumps({"name": "a", "value": 1}).encode()
            )
            await client.flush()

    def accepted():
        return sum(p["sampleCount"] for p in first.json("describe", "metric", "a")["datapoints"])

    await asyncio.to_thread(wait_for, lambda: accepted() == 2)


@pytest.mark.parametrize(
    "subject",
    ["tidelog.inbox.registry", "tidelog.log.registry", "$JS.API.STREAM.PURGE.TIDELOG_LOG"],
)
async def test_an_agent_cannot_publish_what_is_not_an_agents_to_say(way_in, subject):
    errors = []

    async def note(error):
        errors.append(str(error))

    async with await nats.connect(
        way_in.url, tls=client_tls_context(way_in.authority), error_cb=note
    ) as client:
        await client.publish(subject, b"")
        await eventually(lambda: errors)
    assert "permissions violation for publish" in errors[0]


@pytest.mark.parametrize("subject", [pod_access.subject("far"), image_lookup.subject("far")])
async def test_the_largest_message_reaches_a_further_host(first, way_in, subject):
    data = bytes(MAX_MESSAGE_BYTES - 1024)

    async def echo(message):
        return message

    async with (
        connect(way_in.url, name="far", tls=client_tls_context(way_in.authority)) as far,
        connect(first.env["TIDELOG_NATS_URL"], name="near") as near,
        (await nats_backend(far)).bus.serve(subject, echo),
    ):
        await far.client.flush()
        assert await (await nats_backend(near)).bus.request(subject, data, 30) == data


def test_nats_takes_up_a_renewed_certificate(first, way_in):
    home, before = Home.open(first.home), served_certificate(way_in)
    now = datetime.now(UTC)
    assert not certificates.renew(home, now + certificates.LIFETIME / 2)
    # Leave one that was made so long ago that it is nearly over.
    assert certificates.renew(home, now - certificates.LIFETIME + certificates.RENEWAL / 2)
    keep_certificate_fresh(home)
    wait_for(lambda: served_certificate(way_in) != before)
    assert not certificates.renew(home, now + certificates.LIFETIME / 2)


def test_a_new_address_gets_a_new_certificate_from_the_same_authority(tmp_path):
    home = Home.prepare(tmp_path)
    authority = certificates.authority(home)
    for address in ("192.0.2.1", "2001:db8::1", "first.example"):
        moved = Home(home.path, replace(home.profile, address=address))
        assert certificates.renew(moved)
        assert not certificates.renew(moved)
    assert certificates.authority(home) == authority
    assert client_tls_context(authority).cert_store_stats()["x509"] == 1
    assert client_tls_context(authority).verify_mode == ssl.CERT_REQUIRED
