import asyncio
import sys

import pytest

from tests.services.agent.bench import FOREVER, HOST, Bench, shell
from tests.support.docker import clean_up_after, made_by, require_image
from tests.support.waiting import eventually
from tidelog.shared.backend import subjects
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.runtime.health import ask_health

pytestmark = pytest.mark.long

AGENT = """
import asyncio, pathlib, sys
from tidelog.services.agent.service import build
from tidelog.shared.backend.connection import connect
from tidelog.shared.backend.jetstream import nats_backend
from tidelog.shared.config import AgentConfig

async def main(url, host, directory):
    async with connect(url, name="agent") as connection:
        config = AgentConfig(host, pathlib.Path(directory))
        await build(await nats_backend(connection), config).run()

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize(
    ("driver", "moments"),
    [
        ("process", [0, 0.004, 0.008, 0.015, 0.025, 0.04, 0.07]),
        pytest.param("docker", [0.02, 0.1, 0.25, 0.45, 0.7, 1], marks=pytest.mark.docker),
    ],
    ids=["process", "docker"],
)
async def test_an_agent_killed_at_any_moment_starts_no_pod_twice(
    nats, nats_server, tmp_path, driver, moments
):
    bench, starts = Bench(nats, tmp_path / "agent"), tmp_path / "starts"
    image, mount = ({"image": require_image()}, "/starts") if driver == "docker" else ({}, "starts")
    volumes = [{"name": "starts", "hostPath": {"path": str(starts)}}]
    starts.mkdir()

    async def is_ready():
        return (await ask_health(nats.bus, subjects.agent(HOST))).ready

    def start(name):
        mounts = [{"name": "starts", "mountPath": mount}]
        container = shell(f"echo {name} >> {mount}/all; {FOREVER}", volumeMounts=mounts, **image)
        return bench.run(container, name=name, volumes=volumes)

    try:
        for round_, moment in enumerate(moments):
            agent = await asyncio.create_subprocess_exec(
                sys.executable, "-c", AGENT, nats_server.url, HOST, bench.config.directory
            )
            try:
                await eventually(is_ready)
                await asyncio.gather(start(f"a{round_}"), start(f"b{round_}"))
                await asyncio.sleep(moment)
            finally:
                agent.kill()
                await agent.wait()

        await bench.start_agent()
        pods = [await bench.ready(pod) for pod in bench.world.all(Pod)]
        for pod in pods:
            await bench.output(pod, f"until grep -q {pod.name} {mount}/all; do sleep 0.1; done")
            await bench.delete(pod)
        await eventually(lambda: not bench.world.all(Pod))
        assert sorted((starts / "all").read_text().split()) == sorted(pod.name for pod in pods)
        assert len(pods) == 2 * len(moments)
        assert made_by(bench.config.directory) == []
    finally:
        await bench.close()
        clean_up_after(bench.config.directory)
