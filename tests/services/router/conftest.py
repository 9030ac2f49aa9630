import os
import sys
from contextlib import AsyncExitStack

import aiohttp
import pytest

from tests.support.haproxy import App, running, unpack_the_images_haproxy
from tidelog.local.home.folder import Home
from tidelog.local.programs.haproxy import router_config
from tidelog.local.supervision import control
from tidelog.services.router.haproxy.proxy import HAProxy

IN_THE_IMAGE = pytest.param(
    "image", marks=[pytest.mark.long, pytest.mark.docker, pytest.mark.timeout(900)]
)


@pytest.fixture(scope="module", params=["machine", IN_THE_IMAGE])
def home(request, tmp_path_factory):
    """One HAProxy serves a module. The path is too long for a socket's, as a user's may be."""
    folder = tmp_path_factory.mktemp("home")
    home = Home.prepare(folder / ("long" * 20))
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "machine":
            request.getfixturevalue("haproxy_program")
        elif sys.platform == "linux":
            unpack_the_images_haproxy(folder)
            patch.setenv("PATH", str(folder), prepend=os.pathsep)
        else:
            pytest.skip("the image's HAProxy runs only on Linux")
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
