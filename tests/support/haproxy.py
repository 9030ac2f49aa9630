"""A real HAProxy in a home of its own, and small servers that stand for pods."""

import asyncio
import socket
import subprocess
from contextlib import asynccontextmanager

import click
import pytest
from aiohttp import web

from tests.support.docker import docker
from tests.support.images import base_image
from tests.support.paths import ROOT
from tidelog.local.programs import lookup


@pytest.fixture(scope="session")
def haproxy_program():
    try:
        return lookup.find(lookup.HAPROXY)
    except click.ClickException as error:
        pytest.skip(error.message)


def unpack_the_images_haproxy(folder):
    """Debian 13's, with its libraries and their loader, so that it runs on an older system too."""
    base = f"--build-arg=BASE={base_image()}"
    image = docker("build", "--quiet", "--target=system", base, str(ROOT)).split()[-1]
    libraries = "$(ldd /usr/sbin/haproxy | grep -o '/[^ ]*')"
    pack = f"tar -chf - --transform 's|.*/||' /usr/sbin/haproxy {libraries}"
    archive = subprocess.check_output(["docker", "run", "--rm", image, "sh", "-c", pack])
    files = folder / "files"
    files.mkdir()
    subprocess.run(["tar", "-xf", "-", "-C", files], input=archive, check=True)
    (loader,) = files.glob("ld-*")
    program = folder / "haproxy"
    # A reload runs argv[0] again.
    command = f'{loader} --library-path {files} --argv0 "$0" {files}/haproxy "$@"'
    program.write_text(f"#!/bin/sh\nexec {command}\n")
    program.chmod(0o755)


class App:
    """It answers with its name. /held waits for `release`, and /echo is a WebSocket."""

    def __init__(self, name):
        self.name = name
        self.address = None
        self.requests = []
        self.release = asyncio.Event()
        self.hangs_up = False
        self.status = 200
        self.headers = {}

    async def handle(self, request):
        self.requests.append(request)
        if self.hangs_up:
            request.transport.abort()
        if request.path == "/echo":
            echo = web.WebSocketResponse()
            await echo.prepare(request)
            async for message in echo:
                await echo.send_str(message.data)
            return echo
        if request.path == "/held":
            await self.release.wait()
        return web.Response(text=self.name, status=self.status, headers=self.headers)


@asynccontextmanager
async def running(app):
    runner = web.ServerRunner(web.Server(app.handle, max_field_size=2**16), shutdown_timeout=0.1)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    app.address = f"127.0.0.1:{listener.getsockname()[1]}"
    await web.SockSite(runner, listener).start()
    try:
        yield app
    finally:
        await runner.cleanup()
