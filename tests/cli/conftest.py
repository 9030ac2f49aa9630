import json
import queue
import subprocess
import threading
from contextlib import contextmanager
from itertools import count

import pytest

from tests.support.manifests import resource
from tests.support.tidelog import kept_up
from tests.support.waiting import wait_for

_numbers = count(1)


@pytest.fixture(scope="session")
def shared_tidelog(nats_program, tmp_path_factory):
    with kept_up(tmp_path_factory.mktemp("home")) as tidelog:
        yield tidelog


class Cli:
    """The real CLI, in a namespace of this test's own."""

    def __init__(self, tidelog, namespace):
        self.tidelog = tidelog
        self.namespace = namespace

    def run(self, *args, **options):
        return self.tidelog.run("-n", self.namespace, *args, **options)

    def out(self, *args, **options):
        return self.run(*args, **options).stdout

    def json(self, *args):
        return json.loads(self.out(*args, "-o", "json"))

    def error(self, *args, status=1, **options):
        done = self.run(*args, check=False, **options)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr

    def apply(self, *manifests):
        return self.out("apply", "-f", "-", input="\n---\n".join(map(json.dumps, manifests)))

    def start_set(self, script="exec sleep 600", replicas=1):
        labels = {"app": "web"}
        spec = {"containers": [{"name": "app", "command": ["sh", "-c", script]}]}
        template = {"metadata": {"labels": labels}, "spec": spec}
        body = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        self.apply(resource("ReplicaSet", spec=body))

    def ready_pods(self, number):
        def names():
            pods = self.json("get", "pods")["items"]
            assert [pod["status"]["ready"] for pod in pods] == [True] * number
            return [pod["metadata"]["name"] for pod in pods] or True

        return wait_for(names)

    @contextmanager
    def following(self, *args):
        """A command that keeps running, and a function that gives its next line."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        lines = queue.Queue()
        with self.tidelog.popen("-n", self.namespace, *args, **pipes) as process:
            reader = threading.Thread(target=lambda: [lines.put(line) for line in process.stdout])
            reader.start()
            try:
                yield process, lambda: lines.get(timeout=30).rstrip("\n")
            finally:
                process.kill()
                reader.join()


@pytest.fixture
def cli(shared_tidelog):
    cli = Cli(shared_tidelog, f"test-{next(_numbers)}")
    yield cli
    shared_tidelog.run("delete", "ns", cli.namespace, "--force", "--ignore-not-found")
