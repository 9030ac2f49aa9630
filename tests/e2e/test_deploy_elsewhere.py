"""`deploy` and `rollback` as CI runs them: with only a URL and a token, and an image registry."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.docker import clean_up_after, docker, remove_images, require_image
from tests.support.load import web
from tests.support.tidelog import Tidelog, kept_up
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

COMPOSE = """\
name: {name}
services:
  web:
    build: {{context: ., args: [VERSION]}}
    image: {image}
    ports: ["127.0.0.1:{port}:80"]
"""


def fetch(address, path=""):
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://{address}/{path}") as page:
        return page.read().decode().strip()
    return None


@pytest.fixture(scope="module")
def server(nats_program, haproxy_program, tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    try:
        with kept_up(home, "--one-process") as tidelog:
            yield tidelog
    finally:
        clean_up_after(home / "agent")


@pytest.fixture
def client(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client, env = Tidelog(tmp_path / "home"), server.env
    client.environ |= {name: env[name] for name in ("TIDELOG_API_URL", "TIDELOG_TOKEN")}
    return client


@pytest.fixture
def registry(tmp_path):
    if not (program := shutil.which("docker-registry")):
        pytest.skip("needs Debian's docker-registry")
    address, config = f"127.0.0.1:{pick_port()}", tmp_path / "registry.json"
    storage = {"filesystem": {"rootdirectory": str(tmp_path / "blobs")}}
    config.write_text(json.dumps({"version": "0.1", "storage": storage, "http": {"addr": address}}))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "serve", config], **quiet) as process:
        try:
            wait_for(lambda: fetch(address, "v2/"))
            yield address
        finally:
            process.kill()
            remove_images(f"{address}/*")


def write_app(folder, image, port=None):
    name = f"app-{secrets.token_hex(3)}"
    compose = COMPOSE.format(name=name, image=image, port=port or pick_port())
    (folder / "compose.yaml").write_text(compose)
    (folder / ".dockerignore").write_text("*")
    (folder / "Dockerfile").write_text(
        f"FROM {require_image()}\nARG VERSION\nRUN echo $VERSION >/www/index.html # {name}\n"
    )
    return name


@pytest.mark.docker
def test_a_build_reaches_the_hosts_through_its_registry(client, registry, tmp_path):
    port = pick_port()
    name, site = write_app(tmp_path, f"{registry}/web", port), f"127.0.0.1:{port}"
    token = client.json("token", "create", name, "--role", "deploy", "-n", name)["token"]
    client.environ |= {"TIDELOG_TOKEN": token, "VERSION": "one"}
    assert "deployment/web created (dry run)" in client.run("deploy", "--dry-run").stdout
    assert json.loads(fetch(registry, "v2/_catalog")) == {"repositories": []}

    first = client.run("deploy")
    assert "Pushing" in first.stderr
    assert site in first.stdout.splitlines()[-1]
    assert fetch(site) == "one"

    client.environ["VERSION"] = "two"
    second = client.json("deploy")
    assert (second["number"], second["phase"], fetch(site)) == (2, "Succeeded", "two")

    # Both machines are one here, so take away the image that the client has left behind.
    [old] = re.findall(r"Pushing .*:(\w+)", first.stderr)
    wait_for(lambda: docker("rmi", "--force", old))
    os.chdir(tmp_path / "blobs")
    assert client.json("rollback", name)["rollbackTo"] == 1
    assert fetch(site) == "one"


@pytest.mark.docker
def test_a_build_that_fails_is_shown_and_releases_nothing(client, tmp_path):
    name = write_app(tmp_path, "tidelog-test-never")
    (tmp_path / "Dockerfile").write_text(f"FROM {require_image()}\nCOPY absent /\n")
    done = client.run("deploy", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "COPY absent" in done.stderr
    assert "Error: compose.yaml:4: services.web.build: `docker build` failed" in done.stderr
    assert client.json("get", "releases", "-n", name)["items"] == []


def test_a_folder_of_this_machine_is_not_mounted_on_another(client, tmp_path):
    (tmp_path / "compose.yaml").write_text("services:\n  a: {image: a, volumes: [./www:/www]}")
    done = client.run("deploy", check=False)
    assert done.returncode == 1
    assert "compose.yaml:2: services.a.volumes[0]: is on this machine" in done.stderr


def test_manifests_are_released_and_outlast_ctrl_c_but_not_their_timeout(client, tmp_path):
    file, port = tmp_path / "site.yaml", pick_port()

    def write(version, seconds):
        manifests = web(version, port, replicas=1)
        file.write_text(manifests.replace("replicas:", f"minReadySeconds: {seconds}\n  replicas:"))

    write("v1", 0)
    assert "Release 1 of site is live." in client.run("deploy", "-f", file).stdout

    write("v2", 3)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with client.popen("deploy", "-f", file, **pipes) as deploy:
        assert deploy.stdout.readline() == "Release 2 of site:\n"
        deploy.send_signal(signal.SIGINT)
        assert "Release 2 goes on." in deploy.stderr.read()
    assert deploy.returncode == 130
    assert client.json("deploy", "-f", file)["number"] == 2

    write("v3", 60)
    done = client.run("deploy", "-f", file, "--timeout", "2s", "-o", "json", check=False)
    assert (done.returncode, json.loads(done.stdout)["returnedTo"]) == (1, 2)
    assert "2s" in done.stderr.splitlines()[-1]

    assert client.json("rollback", "site", "--to", "1")["rollbackTo"] == 1
    [container] = client.json("get", "deploy/web")["spec"]["template"]["spec"]["containers"]
    assert container["command"][-1] == "v1"
