"""examples/shop, on stand-ins for its public images."""

import http.client
import json
import os
import secrets
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import closing, contextmanager
from threading import Event, Thread

from tests.support.docker import clean_up_after, docker, remove_images
from tests.support.guides import matches
from tests.support.paths import ROOT
from tests.support.stand_ins import build_stand_ins
from tests.support.tidelog import TIDELOG, Tidelog
from tests.support.waiting import wait_for
from tidelog.local.home.folder import Home
from tidelog.local.home.ports import pick_port
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL


class Shop:
    """A copy of the example, with a name, ports and a Tidelog of its own."""

    def __init__(self, directory, compose=()):
        self.name, self.port = f"shop-{secrets.token_hex(3)}", pick_port()
        self.folder = directory / self.name
        self.tidelog = Tidelog(directory / "home")
        self._compose = " ".join(map(str, compose))
        self.tidelog.environ |= {
            "PATH": os.pathsep.join([str(TIDELOG.parent), os.environ["PATH"]]),
            "WEB_PORT": str(self.port),
            "TIDELOG_HTTP_PORT": str(pick_port()),
            "TIDELOG_HTTPS_PORT": str(pick_port()),
        }
        shutil.copytree(ROOT / "examples/shop", self.folder, ignore=shutil.ignore_patterns(".env"))
        for public, stand_in in build_stand_ins().items():
            for file in (self.folder / "compose.yaml", self.folder / "Dockerfile"):
                file.write_text(file.read_text().replace(public, stand_in))
        # Compose would build the same image three times, and only with buildx.
        tags = (f"--tag={self.name}-{service}" for service in ("web", "worker", "migrate"))
        docker("build", *tags, str(self.folder))

    def shell(self, command):
        command = command.replace("docker compose", self._compose).replace("shop", self.name)
        return subprocess.run(
            ["bash", "-c", command.replace("localhost:8000", f"127.0.0.1:{self.port}")],
            cwd=self.folder,
            env=self.tidelog.environ,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )

    def step(self, command, printed):
        """A command of the guide."""
        done = self.shell(command)
        output = done.stdout.replace(self.name, "shop")
        print(f"$ {command}\n{output}")
        assert done.returncode == ("Error:" in printed)
        # The worker may not have stored an order yet.
        if command.startswith("curl -s localhost"):
            wait_for(lambda: matches(printed, self.shell(command).stdout))
        else:
            assert matches(printed, output)

    @contextmanager
    def edited(self, name, old, new):
        file = self.folder / name
        before = file.read_text()
        assert old in before
        file.write_text(before.replace(old, new))
        try:
            yield
        finally:
            file.write_text(before)

    def latest(self):
        return self.tidelog.json("get", "releases", "-n", self.name)["items"][-1]

    def running(self):
        """The image and the variables of each workload's containers, as Docker has them."""
        # A Rollout keeps its last version for half a minute, with no traffic.
        stable = self.tidelog.json("get", "rollout/web", "-n", self.name)["status"]["stableRS"]
        found = {}
        for pod in self.tidelog.json("get", "pods", "-n", self.name)["items"]:
            version = pod["metadata"]["labels"].get(ROLLOUT_HASH_LABEL, stable)
            if pod["status"]["reason"] == "Running" and version == stable:
                seen = json.loads(docker("inspect", pod["status"]["containerID"]))[0]
                price = [each for each in seen["Config"]["Env"] if each.startswith("PRICE=")]
                versions = found.setdefault(pod["metadata"]["labels"]["app"], set())
                versions.add((seen["Image"], *price))
        cron_job = self.tidelog.json("get", "cronjob/nightly", "-n", self.name)
        return found | {"nightly": cron_job["spec"]}

    def kill(self, part):
        os.kill(wait_for(lambda: Home.open(self.tidelog.home).pid(part)), signal.SIGKILL)

    @contextmanager
    def load(self):
        """Eight clients, of at most 50 requests a second each. Counts each answer, or error."""
        answers, done = [Counter() for _ in range(8)], Event()

        def client(seen):
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)) as web:
                while not done.wait(0.02):
                    try:
                        web.request("GET", "/")
                        seen[web.getresponse().read().decode().strip()] += 1
                    except (OSError, http.client.HTTPException) as error:
                        seen[repr(error)] += 1
                        web.close()

        threads, total = [Thread(target=client, args=(seen,)) for seen in answers], Counter()
        for thread in threads:
            thread.start()
        try:
            yield total
        finally:
            done.set()
            for thread, seen in zip(threads, answers, strict=True):
                thread.join()
                total.update(seen)

    def remove(self):
        try:
            self.tidelog.finish()
        finally:
            clean_up_after(self.tidelog.home / "agent")
            if self._compose:
                self.shell("docker compose down --volumes")
            docker("volume", "rm", "--force", f"{self.name}_db", f"{self.name}_queue")
            remove_images(f"{self.name}-*")
