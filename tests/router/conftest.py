from contextlib import AsyncExitStack

import aiohttp
import pytest

from tests.support.haproxy import App, running
from tidelog.local import control
from tidelog.local.haproxy import router_config
from tidelog.local.home import Home
from tidelog.services.router.haproxy.proxy import HAProxy


@pytest.fixture(scope="module")
def home(haproxy_program, tmp_path_factory):
    """One HAProxy serves a module. The path is too long for a socket's, as a user's may be."""
    home = Home.prepare(tmp_path_factory.mktemp("home") / ("long" * 20))
    yield home
    control.stop(home)


@pytest.fixture
def config(home):
    return router_config(home, "edge", "127.0.0.1", None)


@pytest.fixture
def proxy(config):
    return HAProxy(config)


@pytest.fixture
async def apps():
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(running(App(name))) for name in "abc"]


@pytest.fixture
async def client():
    async with aiohttp.ClientSession() as session:
        # It would repeat a request whose connection was closed, and so hide a lost one.
        session._retry_connection = False  # noqa: SLF001
        yield session
