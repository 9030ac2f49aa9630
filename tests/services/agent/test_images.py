"""Which images are replaced by a registry's, on engines that answer as the real ones do."""

import pytest

from tidelog.services.agent.docker import images
from tidelog.services.agent.docker.engine import Engine
from tidelog.services.agent.launch import UNKNOWN
from tidelog.shared.model.compute.pod_template import Container

ENGINES = {
    "classic": ("Engine", [["Backing Filesystem", "extfs"]]),
    "containerd": ("Engine", [["driver-type", "io.containerd.snapshotter.v1"]]),
    "podman": ("Podman Engine", None),
}


class Client:
    def __init__(self, kind, repository):
        self._component, self._status = ENGINES[kind]
        self.image = {"Id": "here", "RepoDigests": [f"{repository}@sha256:0"] if repository else []}
        self.pulls = 0
        self.images = self.system = self

    async def version(self):
        return {"Components": [{"Name": self._component}]}

    async def info(self):
        return {"DriverStatus": self._status}

    async def inspect(self, _):
        return self.image

    async def pull(self, *_, **__):
        self.pulls += 1
        self.image = self.image | {"Id": f"pull {self.pulls}"}
        yield {}


async def started_with(client, folder, policy=None):
    engine = Engine()
    engine._client = client  # noqa: SLF001
    return (await images.ensure(engine, Container("app", "shop", policy), UNKNOWN, folder))["Id"]


@pytest.fixture(autouse=True)
def no_login(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))


@pytest.mark.parametrize(
    ("kind", "repository", "runs"),
    [
        ("classic", None, "here"),
        ("classic", "nginx", "here"),
        ("classic", "shop", "pull 1"),
        ("containerd", "shop", "here"),
        ("podman", "docker.io/library/shop", "here"),
    ],
)
async def test_only_an_image_known_to_be_pulled_is_pulled_again(kind, repository, runs, tmp_path):
    assert await started_with(Client(kind, repository), tmp_path) == runs


@pytest.mark.parametrize("kind", ["containerd", "podman"])
async def test_what_the_agent_pulled_is_refreshed_until_a_build_takes_its_name(kind, tmp_path):
    client = Client(kind, "shop")
    assert await started_with(client, tmp_path, "Always") == "pull 1"
    assert await started_with(client, tmp_path) == "pull 2"
    client.image = client.image | {"Id": "built"}
    assert await started_with(client, tmp_path) == "built"
