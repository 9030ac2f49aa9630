import json
import os
import urllib.request

import pytest

from tests.support.ingress import manifest, rule
from tests.support.load import web
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port

pytestmark = [pytest.mark.docker, pytest.mark.long, pytest.mark.timeout(900)]


def test_an_ingress_is_served_on_the_published_ports(any_compose):
    compose, http, https = any_compose, pick_port(), pick_port()
    compose.environ["COMPOSE_FILE"] += f"{os.pathsep}compose.ingress.yaml"
    compose.environ |= {"TIDELOG_HTTP_PORT": str(http), "TIDELOG_HTTPS_PORT": str(https)}
    compose.up("--build")
    app = web("v1", 80, replicas=1, python="python3")
    compose.cli.apply(f"{app}---\n{json.dumps(manifest(rule()))}")
    wait_for(lambda: compose.cli.json("get", "svc", "web")["status"].get("endpoints"), 60)
    wait_for(lambda: compose.cli.json("get", "ingress", "web")["status"].get("address"), 60)
    status = compose.cli.json("get", "ingress", "web")["status"]
    assert (status["address"], status["httpsAddress"]) == (
        f"127.0.0.1:{http}",
        f"127.0.0.1:{https}",
    )
    with urllib.request.urlopen(f"http://127.0.0.1:{http}/0", b"", timeout=20) as response:
        assert response.read() == b"v1"
