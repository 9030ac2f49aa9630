"""Tidelog and a Kubernetes control plane, driven alike: by HTTPS, with a watch on new pods.

The pods ask for a host that does not exist, so neither side starts one.
"""

import http.client
import json
import os
import shutil
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from benchmarks.common import seconds_until
from tests.support.tidelog import Tidelog
from tidelog.local.home.folder import SUPERVISOR, Home
from tidelog.local.home.ports import LOOPBACK, pick_port
from tidelog.shared.ports import listens

_TIMEOUT_SECONDS = 120


def replica_set(name, replicas):
    labels = {"app": name}
    pod = {"nodeSelector": {"is": "nowhere"}, "containers": [{"name": "app", "image": "app"}]}
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def write_certificate(directory):
    """Write `key` and a self-signed `certificate` for loopback. Both sides serve with these."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=benchmark")
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ip_address(LOOPBACK))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(addresses, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (directory / "certificate").write_bytes(certificate.public_bytes(pem))
    (directory / "key").write_bytes(
        key.private_bytes(
            pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
    )


class Plane(ExitStack):
    """Entering one starts it in an empty folder, and returns once its API takes a ReplicaSet."""

    NEW_POD: bytes
    token: str

    def __init__(self, directory):
        super().__init__()
        self.directory = Path(directory)
        self.port = pick_port()
        write_certificate(self.directory)
        self._tls = ssl.create_default_context(cafile=self.directory / "certificate")
        self.pods = 0
        """How many new pods the watch has seen."""
        self._seen_at = 0.0
        self._more, self._ended = threading.Condition(), threading.Event()

    def __enter__(self):
        try:
            self.start()
            self._client = self.enter_context(closing(self.connect()))
            seconds_until(self._accepts_requests, _TIMEOUT_SECONDS)
            self.callback(self._ended.set)
            threading.Thread(target=self._watch, daemon=True).start()
        except BaseException:
            self.close()
            raise
        return self

    def connect(self):
        return http.client.HTTPSConnection(LOOPBACK, self.port, context=self._tls)

    def seconds_to_record(self, pods, action):
        start, total = time.perf_counter(), self.pods + pods
        action()
        with self._more:
            seen = self._more.wait_for(lambda: self.pods >= total, _TIMEOUT_SECONDS)
        assert seen, f"the watch saw {self.pods} of {total} pods.{self._log_tails()}"
        return self._seen_at - start

    def request(self, method, path, body=None, kind="application/json"):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        self._client.request(method, path, body and json.dumps(body).encode(), headers)
        response = self._client.getresponse()
        text = response.read()
        assert response.status < 300, text

    def memory_mib(self):
        return sum(each.memory_full_info().pss for each in self.processes()) / 2**20

    def _accepts_requests(self):
        with suppress(OSError, AssertionError):
            self.create("first", 0)
            return True
        self._client.close()
        time.sleep(0.02)
        return False

    def _watch(self):
        """Kubernetes ends a watch that falls behind. As its own clients do, this one resumes."""
        last = None
        while not self._ended.is_set():
            before, rest = last, b""
            with closing(self.connect()) as link, suppress(OSError, http.client.HTTPException):
                path = self.watch_after(last and json.loads(last))
                link.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
                response = link.getresponse()
                while data := response.read1(2**20):
                    *lines, rest = (rest + data).split(b"\n")
                    if new := [line for line in lines if self.NEW_POD in line]:
                        last = new[-1]
                        with self._more:
                            self.pods, self._seen_at = self.pods + len(new), time.perf_counter()
                            self._more.notify()
            if last == before:
                time.sleep(0.02)  # It was refused, as it is while the server warms up.

    def _log_tails(self):
        logs = sorted(self.directory.glob("*.log"))
        return "".join(f"\n{log.name}: ...{log.read_text()[-2000:]}" for log in logs)


class TidelogPlane(Plane):
    NEW_POD = b'"PodCreated"'

    def __init__(self, directory, *flags):
        super().__init__(directory)
        self.tidelog, self._flags = Tidelog(directory), flags

    def start(self):
        self.callback(self.tidelog.down)
        self.tidelog.up(
            f"--https={LOOPBACK}:{self.port}",
            f"--tls-certificate={self.directory / 'certificate'}",
            f"--tls-key={self.directory / 'key'}",
            *self._flags,
        )
        self._home = Home.open(self.directory)
        self.token = self._home.profile.token

    def watch_after(self, event):
        after = f"{event['position']}:{event['index']}" if event else 0
        return f"/api/v1/log?follow=true&type=PodCreated&after={after}"

    def create(self, name, replicas):
        self.request("POST", "/api/v1/apply", replica_set(name, replicas))

    def scale(self, name, replicas):
        self.request("POST", f"/api/v1/scale?resource=rs/{name}&replicas={replicas}")

    def processes(self):
        supervisor = psutil.Process(self._home.pid(SUPERVISOR))
        return [supervisor, *supervisor.children(recursive=True)]


class KubernetesPlane(Plane):
    """etcd, the API server and the controller manager. With no nodes, it needs no scheduler."""

    NEW_POD = b'"type":"ADDED"'
    _SETS = "/apis/apps/v1/namespaces/default/replicasets"

    def __init__(self, directory, programs):
        super().__init__(directory)
        self._programs, self._children = programs, []
        self.token = os.urandom(16).hex()
        server = {"server": f"https://127.0.0.1:{self.port}", "insecure-skip-tls-verify": True}
        config = {
            "clusters": [{"name": "it", "cluster": server}],
            "users": [{"name": "it", "user": {"token": self.token}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        }
        (self.directory / "tokens").write_text(f"{self.token},admin,admin,system:masters\n")
        (self.directory / "config").write_text(json.dumps(config))

    def start(self):
        store, peer = (f"http://127.0.0.1:{pick_port()}" for _ in range(2))
        self._run(
            "etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
        )
        # If the API server started before etcd listened, its retry backoff would add to the time.
        seconds_until(lambda: listens(LOOPBACK, int(store.rpartition(":")[2])))
        self._run(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--tls-cert-file=certificate",
            "--tls-private-key-file=key",
            "--token-auth-file=tokens",
            "--service-account-issuer=bench",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
            "--service-cluster-ip-range=10.0.0.0/24",
        )
        seconds_until(lambda: listens(LOOPBACK, self.port), _TIMEOUT_SECONDS)
        self._run(
            "kube-controller-manager",
            "--kubeconfig=config",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=10000",
            "--kube-api-burst=10000",
            f"--flex-volume-plugin-dir={self.directory}/volumes",
        )

    def watch_after(self, event):
        # Given no version, the server waits for its cache to reach etcd's latest. conda-forge's
        # etcd 3.4.16 cannot tell it so, and the watch then fails until a pod next changes.
        version = event["object"]["metadata"]["resourceVersion"] if event else 0
        return f"/api/v1/namespaces/default/pods?watch=true&resourceVersion={version}"

    def create(self, name, replicas):
        self.request("POST", self._SETS, replica_set(name, replicas))

    def scale(self, name, replicas):
        patch = {"spec": {"replicas": replicas}}
        self.request("PATCH", f"{self._SETS}/{name}/scale", patch, "application/merge-patch+json")

    def processes(self):
        return [psutil.Process(child.pid) for child in self._children]

    def _run(self, name, *flags):
        with (self.directory / f"{name}.log").open("wb") as log:
            child = subprocess.Popen(
                [self._programs / name, *flags], cwd=self.directory, stdout=log, stderr=log
            )
        self._children.append(self.enter_context(child))
        self.callback(child.kill)


def kubernetes_programs():
    """The folder with etcd and Kubernetes' servers: on the PATH, or installed by micromamba."""
    if found := shutil.which("kube-apiserver"):
        return Path(found).parent
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tidelog/kubernetes")
    if not (prefix / "bin/kube-apiserver").exists():
        if not shutil.which("micromamba"):
            raise SystemExit("This needs micromamba, or etcd and Kubernetes' servers on the PATH.")
        create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
        subprocess.run([*create, "-p", prefix, "etcd", "kubernetes-server=1.34"], check=True)
    return prefix / "bin"
