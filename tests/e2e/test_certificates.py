"""Certificates from Pebble, on a real Tidelog with a real HAProxy."""

import json
import socket
import ssl
from http.client import HTTPConnection, HTTPSConnection

import pytest

from tests.support.acme import ASKS
from tests.support.ingress import manifest, rule
from tests.support.load import Requests, web
from tests.support.pebble import running_pebble
from tests.support.tidelog import Tidelog
from tests.support.waiting import wait_for
from tidelog.local.home.folder import Home
from tidelog.local.home.ports import LOOPBACK, pick_port

HOST = "shop.test"
LIFETIME = 45


def site(port=80):
    tls = [{"hosts": [HOST], "secretName": "shop"}]
    ingress = manifest(rule(HOST, port=port), rule("plain.test", port=port), tls=tls)
    ingress["metadata"]["annotations"] = ASKS
    return json.dumps(ingress)


def connect(port, trust):
    """A connection to loopback that verifies the certificate for HOST."""
    connection = HTTPSConnection(HOST, port, timeout=20, context=trust)
    connection._create_connection = lambda *_: socket.create_connection((LOOPBACK, port), 20)  # noqa: SLF001
    return connection


def issued_at(port, trust):
    """When the certificate that is served was issued, or None if it is not trusted."""
    connection = connect(port, trust)
    try:
        connection.connect()
        return ssl.cert_time_to_seconds(connection.sock.getpeercert()["notBefore"])
    except OSError:
        return None
    finally:
        connection.close()


def get(port, host, path):
    connection = HTTPConnection(LOOPBACK, port, timeout=20)
    try:
        connection.request("GET", path, headers={"Host": host})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@pytest.mark.long
@pytest.mark.timeout(300)
def test_a_certificate_is_ordered_served_and_renewed_under_load_but_not_after_a_restart(
    haproxy_program, stopped_tidelog, tmp_path
):
    tidelog, http, https = stopped_tidelog, pick_port(), pick_port()

    def certificate():
        return next(iter(tidelog.json("get", "ing", "web")["status"].get("certificates", ())), {})

    def reloads():
        return (tidelog.home / "tidelog.log").read_text().count("reloading HAProxy")

    with running_pebble(tmp_path, http, lifetime=LIFETIME) as pebble:
        tidelog.environ["SSL_CERT_FILE"] = str(pebble.own_certificate)
        trust = pebble.trusting_its_certificates()
        tidelog.up("--http-port", http, "--https-port", https, "--acme", pebble.directory)
        tidelog.apply(web("v1", port := pick_port()))
        wait_for(lambda: tidelog.json("get", "svc", "web")["status"].get("endpoints"))
        tidelog.apply(site(port))
        first = wait_for(lambda: issued_at(https, trust), 90)
        reloads_before = reloads()

        handshakes = []
        with Requests(
            https, lengths=(0.01, 0.02, 0.5), connect=lambda p: connect(p, trust)
        ) as load:
            wait_for(lambda: load.answers)
            wait_for(
                lambda: handshakes.append(issued_at(https, trust)) or handshakes[-1] != first, 90
            )
            load.carry_on()
        assert (load.failures, None in handshakes) == ([], False)
        assert reloads() == reloads_before

        wait_for(lambda: certificate()["order"]["reason"] == "Issued")
        tidelog.down()
        tidelog.up()
        # The next order comes only when the second certificate is due for renewal.
        second = handshakes[-1]
        third = wait_for(lambda: (at := issued_at(https, trust)) != second and at, 90)
        assert min(second - first, third - second) >= LIFETIME * 2 / 3 - 1
        assert pebble.orders == 3
        log = tidelog.run("log", "-o", "json").stdout
        assert "PRIVATE KEY" not in log + (tidelog.home / "tidelog.log").read_text()

    path = "/.well-known/acme-challenge/to-ken_1"
    status, answer = get(http, HOST, path)
    assert (status, answer.partition(".")[0], len(answer)) == (200, "to-ken_1", 8 + 1 + 43)
    assert get(http, HOST, f"{path}<b>")[0] == 308
    assert get(http, "plain.test", path)[0] in {501, 503}  # From the app, or for want of a pod.


@pytest.mark.long
def test_one_router_orders_and_another_answers_the_challenge(
    haproxy_program, stopped_tidelog, tmp_path
):
    first, second, http, https = (
        stopped_tidelog,
        Tidelog(tmp_path / "home"),
        pick_port(),
        pick_port(),
    )
    ports = ("--http-port", http, "--https-port", https)
    with running_pebble(tmp_path, http) as pebble:
        first.environ["SSL_CERT_FILE"] = str(pebble.own_certificate)
        first.up("--http-port", pick_port(), "--https-port", pick_port())
        nats = Home.open(first.home).nats_url
        with second.popen(
            "run", "router", "--host", "second", "--nats-url", nats, *ports
        ) as router:
            try:
                first.apply(site())
                wait_for(lambda: "On second, it listens" in first.run("log").stdout)
                assert "--acme" in first.run("why", "ing/web", check=False).stdout
                first.up("--acme", pebble.directory)
                trust = pebble.trusting_its_certificates()
                wait_for(lambda: issued_at(https, trust), 90)
            finally:
                router.terminate()
                router.wait()
                second.down()
        assert pebble.orders == 1
