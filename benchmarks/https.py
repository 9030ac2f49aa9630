"""What the benchmarks of Ingresses share."""

import json
import ssl
from base64 import b64encode
from contextlib import closing
from http.client import HTTPSConnection

from benchmarks.common import running_tidelog
from tests.support.ingress import key_pair, manifest, rule
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port

SNI = "localhost"
"""wrk takes the name for TLS from its URL, which must resolve. The Host header picks the route."""

_UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_UNVERIFIED.check_hostname, _UNVERIFIED.verify_mode = False, ssl.CERT_NONE


def tidelog_for_ingresses():
    return running_tidelog("--http-port", pick_port(), "--https-port", pick_port())


def tls_secret(values):
    data = {key: b64encode(value).decode() for key, value in values.items()}
    head = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}}
    return json.dumps({**head, "type": "kubernetes.io/tls", "data": data})


def ingress(services, name="web", tls_host=SNI):
    """`services` is by host."""
    rules = (rule(host, service=service, port="http") for host, service in services.items())
    tls = [{"hosts": [tls_host], "secretName": "tls"}]
    return json.dumps(manifest(*rules, name=name, tls=tls))


def serve_https(tidelog, services, values=None):
    """Route each host to its Service. Returns the HTTPS port, once they all answer."""
    tidelog.apply(tls_secret(values or key_pair(SNI)))
    tidelog.apply(ingress(services))
    port = https_port(tidelog, "web")
    with closing(connect(port)) as connection:
        wait_for(lambda: all(answers(connection, host) for host in services))
    return port


def https_port(tidelog, name):
    def status():
        return tidelog.json("get", "ing", name)["status"]

    wait_for(lambda: [each["state"] for each in status().get("certificates", ())] == ["Valid"], 120)
    return int(wait_for(lambda: status().get("httpsAddress")).rpartition(":")[2])


def connect(port):
    return HTTPSConnection("127.0.0.1", port, timeout=10, context=_UNVERIFIED)


def answers(connection, host):
    connection.request("GET", "/", headers={"Host": host})
    with connection.getresponse() as response:
        response.read()
        return response.status == 200
