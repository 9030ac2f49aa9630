"""A real PostgreSQL is replaced, and Tidelog is killed, while a writer inserts rows."""

import os
import signal
import uuid

import pytest

from tests.support.docker import docker
from tests.support.shop import Shop, build_image
from tests.support.waiting import wait_for
from tidelog.local.home.folder import NATS, Home
from tidelog.shared.config import AGENT, SERVICES

pytestmark = [pytest.mark.long, pytest.mark.docker, pytest.mark.timeout(900)]

# The status of a request to the web app, by name.
REQUEST = """
import http.client, sys
web = http.client.HTTPConnection("web", timeout=20)
web.request(*sys.argv[1:])
print(web.getresponse().status)
"""


def place_order(client):
    """It passes through the web app, Redis, the worker and PostgreSQL."""
    order = f"/{uuid.uuid4()}"
    request = ("exec", client, "python3", "-c", REQUEST)
    assert docker(*request, "POST", order) == "202"
    wait_for(lambda: docker(*request, "GET", order) == "200", timeout=90)


def kill(tidelog, *parts):
    home = Home.open(tidelog.home)
    for pid in [wait_for(lambda part=part: home.pid(part)) for part in parts]:
        os.kill(pid, signal.SIGKILL)


@pytest.fixture
def shop(haproxy_program, tidelog):
    build_image()
    shop = Shop(tidelog)
    yield shop
    shop.delete()


def test_no_acknowledged_row_is_lost(tidelog, shop):
    shop.deploy()
    client = shop.container("worker")
    place_order(client)

    for replace, killed in [
        (shop.edit_database, []),
        (shop.delete_database_pod, []),
        (shop.edit_database, [AGENT]),
        (shop.delete_database_pod, [NATS, *SERVICES]),
    ]:
        pod = shop.pod("db")
        replace()
        kill(tidelog, *killed)
        shop.wait_for_successor(pod)
        # PostgreSQL says so only if the last server had finished with the data.
        assert "database system was shut down at" in tidelog.run("logs", "deploy/db").stdout
        assert shop.acknowledged().keys() <= shop.stored()

    database = shop.container("db")
    tidelog.down("--keep-pods")
    shop.wait_for_writes()
    place_order(client)
    tidelog.up()
    assert shop.container("db") == database

    docker("kill", database)
    wait_for(lambda: "automatic recovery" in tidelog.run("logs", "deploy/db").stdout, timeout=90)
    shop.wait_for_writes()
    place_order(client)
    assert shop.acknowledged().keys() <= shop.stored()
