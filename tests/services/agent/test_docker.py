"""What only a pod in Docker has."""

import asyncio
import base64
import gzip
import hashlib
import json
import os
import secrets
from contextlib import closing, suppress
from functools import partial

import pytest
from aiohttp import web

from tests.services.agent.bench import FOREVER, Bench, fetch, quick, shell
from tests.support.docker import clean_up_after, docker, made_by, require_image, root_archive
from tests.support.waiting import eventually
from tidelog.local.home.ports import pick_port
from tidelog.services.agent import restart_policy
from tidelog.services.agent.docker import engine
from tidelog.shared.backend.memory import memory_backend
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod_template import DOCKER_NETWORK
from tidelog.shared.model.events.agent import ContainerWaiting

pytestmark = [pytest.mark.docker, pytest.mark.long]

PASSWORD = "pl4nted-passw0rd"
LOGIN = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
WEB = {"ports": [{"containerPort": 80}]}


@pytest.fixture
def image():
    return require_image()


@pytest.fixture
async def private_image(image):
    """The name of an image in a registry on loopback, which wants a password."""
    layer, blobs = root_archive(), {}

    def digest(data):
        return f"sha256:{hashlib.sha256(data).hexdigest()}"

    def blob(kind, data):
        blobs[digest(data)] = (f"application/vnd.docker.{kind}", data)
        return {"mediaType": blobs[digest(data)][0], "size": len(data), "digest": digest(data)}

    config = {
        "architecture": docker("version", "--format", "{{.Server.Arch}}"),
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Labels": {"unique": secrets.token_hex()}},
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": blob("container.image.v1+json", json.dumps(config).encode()),
        "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(layer, 1))],
    }
    blobs["1"] = blobs[
        blob("distribution.manifest.v2+json", json.dumps(manifest).encode())["digest"]
    ]

    async def serve(request):
        if request.headers.get("Authorization") != f"Basic {LOGIN}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="test"'})
        kind, data = blobs.get(request.path.rpartition("/")[2], ("application/json", b"{}"))
        return web.Response(body=data, content_type=kind)

    runner, port = web.ServerRunner(web.Server(serve, access_log=None)), pick_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield (name := f"127.0.0.1:{port}/team/app:1")
    await runner.cleanup()
    if docker("images", "--quiet", name):
        docker("rmi", "--force", name)


def logins(image):
    return json.dumps({"auths": {image.partition("/")[0]: {"auth": LOGIN}}})


async def test_a_private_image_is_pulled_once_its_secret_is_there(private_image, bench):
    pod = await bench.run(shell(FOREVER, image=private_image), imagePullSecrets=[{"name": "pull"}])
    assert private_image in (await bench.waiting(pod, "ErrImagePull")).waiting.message
    await bench.secret("pull", {".dockerconfigjson": logins(private_image).encode()})
    await bench.ready(pod)
    assert not any(text.encode() in r for r in await bench.records() for text in (PASSWORD, LOGIN))


@pytest.mark.parametrize("kept_in", ["file", "helper"])
async def test_the_users_own_login_is_used(private_image, bench, kept_in, tmp_path, monkeypatch):
    helper, answer = tmp_path / "docker-credential-test", {"Username": "me", "Secret": PASSWORD}
    helper.write_text(f"#!/bin/sh\necho '{json.dumps(answer)}'\n")
    helper.chmod(0o755)
    config = logins(private_image) if kept_in == "file" else '{"credsStore": "test"}'
    (tmp_path / "config.json").write_text(config)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert (await bench.ready(await bench.run(shell(FOREVER, image=private_image)))).ready


async def test_a_pull_that_keeps_failing_is_recorded_twice(image, bench, monkeypatch):
    failures = []
    monkeypatch.setattr(restart_policy, "back_off", lambda count: failures.append(count) or 0.01)
    pod = await bench.run({"image": f"127.0.0.1:{pick_port()}/missing:1"})
    await eventually(lambda: len(failures) > 5)
    reasons = [event.waiting.reason for event in await bench.events(pod, ContainerWaiting)]
    assert reasons == ["ErrImagePull", "ImagePullBackOff"]


async def test_an_image_that_may_not_be_pulled_is_waited_for(image, bench):
    name = f"tidelog-test:{secrets.token_hex(4)}"
    pod = await bench.run({"image": name, "imagePullPolicy": "Never", **WEB})
    await bench.waiting(pod, "ErrImageNeverPull")
    docker("tag", image, name)
    try:
        assert await fetch((await bench.ready(pod)).status.address) == "hello\n"
    finally:
        docker("rmi", name)


async def test_containers_reach_each_other_on_localhost_and_a_network_by_name(image, bench):
    network = f"tidelog-test-{secrets.token_hex(4)}"
    containers = ({"image": image, **WEB}, shell(FOREVER, image=image, name="side"))
    pod = await bench.run(*containers, annotations={DOCKER_NETWORK: network})
    await bench.waiting(pod, "NetworkNotFound")
    docker("network", "create", "--internal", network)
    database = docker(
        "run", "-d", "--pull=never", "--network", network, "--network-alias", "db", image
    )
    try:
        assert await fetch((await bench.ready(pod)).status.address) == "hello\n"
        script = "wget -qO- 127.0.0.1; wget -qO- db; hostname"
        assert await bench.output(pod, script, container="side") == "hello\nhello\npod"
    finally:
        docker("rm", "--force", database)
        await bench.stop_agent()
        clean_up_after(bench.config.directory)
        docker("network", "rm", network)


async def test_a_security_context_and_limits_are_in_force(image, bench):
    container = shell(
        FOREVER,
        image=image,
        resources={"limits": {"cpu": "250m"}},
        volumeMounts=[
            {"name": "data", "mountPath": "/data", "subPath": "a/b"},
            {"name": "keys", "mountPath": "/keys"},
        ],
        securityContext={
            "runAsUser": 1000,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        },
    )
    await bench.secret("keys", {"key": b"sesame"})
    pod = await bench.run(
        container,
        securityContext={"runAsUser": 5, "runAsGroup": 6, "runAsNonRoot": True, "fsGroup": 7},
        volumes=[
            {"name": "data", "emptyDir": {}},
            {"name": "keys", "secret": {"secretName": "keys", "defaultMode": 0o400}},
        ],
    )
    pod = await bench.ready(pod)
    script = """
        id -u; id -G; cat /keys/key; echo
        for path in /tmp/x /keys/x /data/x; do touch $path && stat -c '%n %g' $path; done
        grep -E 'CapBnd|NoNewPrivs' /proc/1/status | cut -f2; stat -fc %T /keys
    """
    seen = (await bench.output(pod, script)).splitlines()
    assert seen == ["1000", "6 7", "sesame", "/data/x 7", "0" * 16, "1", "tmpfs"]
    container_id = pod.status.containers["app"].container_id
    assert docker("inspect", "--format", "{{.HostConfig.CpuQuota}}", container_id) == "25000"


async def test_a_sub_path_that_is_a_link_is_not_mounted(image, bench):
    mount = {"name": "data", "mountPath": "/data"}
    link = shell("mkdir /data/a; ln -s a /data/b", image=image, name="init", volumeMounts=[mount])
    pod = await bench.run(
        shell(FOREVER, image=image, volumeMounts=[{**mount, "subPath": "b"}]),
        initContainers=[link],
        volumes=[{"name": "data", "emptyDir": {}}],
    )
    assert (await bench.waiting(pod, "FailedMount")).waiting.message.endswith("is a link")


@pytest.mark.parametrize("removed", ["app", "sandbox"])
async def test_a_pod_mends_itself_when_a_container_is_removed_by_hand(image, bench, removed):
    pod = await bench.ready(await bench.run({"image": image, **WEB}))
    app = pod.status.containers["app"].container_id[:12]
    [sandbox] = set(made_by(bench.config.directory)) - {app}
    docker("rm", "--force", app if removed == "app" else sandbox)
    await bench.ready(pod, restarts=1)
    assert await fetch(pod.status.address) == "hello\n"


async def test_a_tcp_probe_sees_through_the_port_proxy(image, bench, monkeypatch):
    """As on Docker Desktop, where a container's own address is out of reach."""
    publishing = engine.Engine.publishing

    async def from_afar(self, address):
        return (await publishing(self, address))._replace(direct=False)

    monkeypatch.setattr(engine.Engine, "publishing", from_afar)
    pod = await bench.run(shell(FOREVER, image=image, readinessProbe=quick(tcpSocket={"port": 80})))
    await bench.until(pod, lambda p: p.status.unready)
    await bench.output(pod, "httpd -p 80")
    await bench.ready(pod)


async def test_two_tidelogs_on_one_engine_leave_each_other_alone(image, bench, tmp_path):
    pod = await bench.ready(await bench.run({"image": image, **WEB}))
    other = Bench(memory_backend(), tmp_path / "other")
    try:
        await other.start_agent()
        twin = await other.ready(await other.run({"image": image, **WEB}))
        await other.delete(twin)
        await other.gone(twin)
    finally:
        await other.close()
        clean_up_after(other.config.directory)
    assert await fetch(pod.status.address) == "hello\n"
    assert bench.find("Pod", "pod").status == pod.status


async def test_a_pod_rides_out_an_engine_that_stops_answering(
    image, bench, tmp_path_factory, monkeypatch
):
    real = docker("context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
    path, writers = tmp_path_factory.mktemp("s") / "docker.sock", []

    async def copy(reader, writer):
        writers.append(writer)
        with suppress(OSError), closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)

    async def relay(reader, writer):
        answers, requests = await asyncio.open_unix_connection(real.removeprefix("unix://"))
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    def offers_docker():
        return "docker" in bench.world.all(Host)[0].spec.drivers

    await bench.stop_agent()
    with monkeypatch.context() as patch:
        patch.setattr(engine, "_CHECK_SECONDS", 0.1)
        patch.setattr(engine, "Docker", partial(engine.Docker, f"unix://{path}"))
        with closing(await asyncio.start_unix_server(relay, path)):
            await bench.start_agent()
            pod = await bench.ready(await bench.run({"image": image, **WEB}))
        for writer in writers:
            writer.close()
        await eventually(lambda: not offers_docker())
        assert bench.find("Pod", "pod").status == pod.status

        with closing(await asyncio.start_unix_server(relay, path)):
            await eventually(offers_docker)
            docker("kill", pod.status.containers["app"].container_id)
            assert (await bench.ready(pod, restarts=1)).status.address == pod.status.address
            await bench.stop_agent()


async def test_a_pod_can_listen_on_its_pod_ip(image, bench):
    env = [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]
    serve = "trap exit TERM; httpd -f -p $IP:80 -h /www & wait"
    pod = await bench.run(shell(serve, image=image, env=env, ports=[{"containerPort": 80}]))
    status = (await bench.ready(pod)).status
    assert await fetch(status.address) == "hello\n"
    container = status.containers["app"].container_id
    assert docker("exec", container, "sh", "-c", "echo $IP") == status.own_ip != ""
