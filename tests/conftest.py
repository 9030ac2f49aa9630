import gc
import logging
import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from xdist.scheduler import LoadFileScheduling

from tests.support.docker import has_engine
from tests.support.haproxy import haproxy_program  # noqa: F401 - a fixture
from tests.support.nats import NatsServer
from tests.support.network import network  # noqa: F401 - a fixture
from tests.support.scene import Scene
from tests.support.tidelog import stopped_tidelog, tidelog  # noqa: F401 - fixtures
from tidelog.local.programs.lookup import find_nats_server
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.runtime.logs import configure_logging

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# No test may reach a real certificate authority.
os.environ["TIDELOG_ACME_LOOPBACK_ONLY"] = "1"

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection makes lasts to the end, so the garbage collector need never scan it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    # The slowest go first, so that no worker is left with one at the end.
    slowest = ("compose", "cluster", "hosts", "cli", "e2e", "dashboard", "agent", "local", "router")
    order = {name: place for place, name in enumerate(slowest)}
    items.sort(key=lambda item: order.get(item.path.parent.name, len(order)))
    need_docker = [item for item in items if item.get_closest_marker("docker")]
    if need_docker and not has_engine():
        for item in need_docker:
            item.add_marker(pytest.mark.skip(reason="no Docker engine answers"))


class _ByTidelog(LoadFileScheduling):
    """The files of each of these folders share a Tidelog, so they go to one worker."""

    FOLDERS = ("tests/cli/", "tests/services/gateway/aws/")

    def _split_scope(self, nodeid):
        return next(filter(nodeid.startswith, self.FOLDERS), super()._split_scope(nodeid))


def pytest_xdist_make_scheduler(config, log):
    return _ByTidelog(config, log) if config.getvalue("dist") == "loadfile" else None


@pytest.fixture(autouse=True)
def _quiet_logs():
    configure_logging("text", logging.WARNING)


@pytest.fixture
def hostless():
    with Scene() as scene:
        yield scene


@pytest.fixture
def scene(hostless):
    hostless.add_host("a")
    return hostless


@pytest.fixture(scope="session")
def nats_program():
    return find_nats_server()


@pytest.fixture
def nats_server(nats_program, tmp_path_factory):
    server = NatsServer(nats_program, tmp_path_factory.mktemp("nats"))
    yield server
    server.kill()


@pytest.fixture
async def nats(nats_server):
    """A backend on a nats-server of this test's own."""
    async with connect(nats_server.url, name="test") as connection:
        yield await nats_backend(connection)
