"""A whole app: Debian's PostgreSQL and Redis, a web app, a worker, and a writer with a pool."""

import itertools
from pathlib import Path

from tests.support.docker import docker
from tests.support.images import base_image
from tests.support.names import container_of
from tests.support.waiting import wait_for

IMAGE = "tidelog-test-shop:1"
_FOLDER = Path(__file__).parent


class Shop:
    def __init__(self, tidelog):
        self.tidelog = tidelog
        self._sizes = itertools.count(5)

    def deploy(self):
        self.tidelog.run("apply", "-f", _FOLDER / "shop.yaml")
        for name in ("db", "cache", "web", "worker", "writer"):
            self.tidelog.run("rollout", "status", f"deploy/{name}")
        self._writer = self.container("writer")
        self.wait_for_writes()

    def delete(self):
        """Its claim would outlive `down`."""
        self.tidelog.run("delete", "-f", _FOLDER / "shop.yaml", check=False)

    def pods(self, app):
        found = self.tidelog.json("get", "pods", "-l", f"app={app}")["items"]
        return [pod["metadata"]["name"] for pod in found]

    def pod(self, app):
        (name,) = self.pods(app)
        return name

    def container(self, app):
        return container_of(self.tidelog.home / "agent", self.pod(app))

    def acknowledged(self):
        """When each row was. It asks Docker, so that it works while Tidelog is down."""
        lines = docker("logs", self._writer).splitlines()
        return {row: float(time) for row, time in map(str.split, lines)}

    def stored(self):
        query = ("psql", "--no-align", "--tuples-only", "--command", "SELECT id FROM orders")
        return set(self.tidelog.run("exec", "deploy/db", "--", *query).stdout.split())

    def wait_for_writes(self):
        before = len(self.acknowledged())
        wait_for(lambda: len(self.acknowledged()) > before + 20, timeout=90)

    def wait_for_successor(self, pod):
        wait_for(lambda: pod not in self.pods("db"), timeout=90)
        self.tidelog.run("rollout", "status", "deploy/db")
        self.wait_for_writes()

    def edit_database(self):
        manifests = (_FOLDER / "shop.yaml").read_text()
        self.tidelog.apply(manifests.replace("=4MB", f"={next(self._sizes)}MB"))

    def delete_database_pod(self):
        self.tidelog.run("delete", "pod", self.pod("db"))


def build_image():
    base = f"--build-arg=BASE={base_image()}"
    docker("build", base, "--tag", IMAGE, str(_FOLDER))
