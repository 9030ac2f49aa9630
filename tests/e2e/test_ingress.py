"""An Ingress on a real Tidelog, through the CLI."""

import http.client
import json
import socket
import ssl
from contextlib import closing

import pytest

from tests.support.ingress import key_pair, manifest, rule
from tests.support.load import web
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port
from tidelog.shared.ports import listens


def post(address, certificate):
    host, port = address.split(":")
    context = ssl.create_default_context(cadata=certificate.decode())
    with closing(http.client.HTTPConnection("shop.test")) as connection:
        plain = socket.create_connection((host, int(port)), timeout=20)
        connection.sock = context.wrap_socket(plain, server_hostname="shop.test")
        connection.request("POST", "/0")
        return connection.getresponse().read().decode()


@pytest.mark.long
@pytest.mark.timeout(300)
@pytest.mark.usefixtures("haproxy_program")
def test_a_site_is_served_over_https_and_outlives_a_restart(stopped_tidelog, tmp_path):
    tidelog, http_port, https_port = stopped_tidelog, pick_port(), pick_port()
    tidelog.up("--one-process", "--http-port", http_port, "--https-port", https_port)
    values = key_pair("shop.test")
    for name, content in (values | {"other.key": key_pair("x.test")["tls.key"]}).items():
        (tmp_path / name).write_bytes(content)
    create = ("create", "secret", "tls", "shop", "--cert", tmp_path / "tls.crt", "--key")
    assert "does not match" in tidelog.run(*create, tmp_path / "other.key", check=False).stderr
    tidelog.run(*create, tmp_path / "tls.key")
    site = manifest(rule("shop.test"), tls=[{"secretName": "shop"}])
    said = tidelog.apply(f"{web('v1', 80, replicas=1)}---\n{json.dumps(site)}")
    assert "loopback" in said.stderr
    tidelog.run("rollout", "status", "deployment/web")

    def serving():
        status = tidelog.json("get", "ingress", "web")["status"]
        assert status.get("certificates")
        try:
            assert post(status["httpsAddress"], values["tls.crt"]) == "v1"
        except OSError as error:
            raise AssertionError from error
        return status

    status = wait_for(serving, 60)
    assert status["address"] == f"127.0.0.1:{http_port}"
    assert status["certificates"][0]["state"] == "Valid"
    assert "is valid until" in tidelog.run("why", "ingress/web").stdout
    secret_line = values["tls.key"].decode().splitlines()[1]
    assert secret_line not in tidelog.run("log", "-o", "json").stdout
    assert secret_line not in (tidelog.home / "tidelog.log").read_text()

    tidelog.up("--one-process", "--ingress-address", "127.0.0.8")
    assert listens("127.0.0.8", https_port), "`up` returned before the Ingress listened"
    wait_for(lambda: serving()["httpsAddress"] == f"127.0.0.8:{https_port}", 60)
