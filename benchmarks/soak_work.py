"""What the soak does to a Tidelog: releases of one app, and short-lived apps beside it."""

import secrets
import subprocess
from collections import Counter
from itertools import count, cycle

from tests.support.docker import docker, root_archive
from tidelog.local.home.ports import pick_port

HOST = "soak.localhost"
SERVE = "trap exit TERM; httpd -f -p 80 -h /www & wait"
RELEASES = {
    "a new image": {},
    "a changed Secret": {},
    "a failing hook": {"hook": "false"},
    "a new image and Secret": {},
    "a crashing pod": {"command": "false"},
}


def app(namespace, image, word, port, command=SERVE, hook="true"):
    """A Deployment with its Secret, Service and Ingress, and a Job that is a release's hook."""
    pinned = 'tidelog.io/pin: "true"'
    container = f"name: app, image: '{image}', envFrom: [{{secretRef: {{name: web}}}}]"
    return f"""
apiVersion: v1
kind: Secret
metadata: {{name: web, namespace: {namespace}}}
stringData: {{WORD: word-{word}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web, namespace: {namespace}, annotations: {{{pinned}}}}}
spec:
  revisionHistoryLimit: 2
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      containers:
        - {{{container}, command: [sh, -c, "{command}"], ports: [{{containerPort: 80}}],
           readinessProbe: {{tcpSocket: {{port: 80}}, periodSeconds: 1, timeoutSeconds: 10}}}}
---
apiVersion: v1
kind: Service
metadata: {{name: web, namespace: {namespace}}}
spec: {{selector: {{app: web}}, ports: [{{port: {port}, targetPort: 80}}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{name: web, namespace: {namespace}}}
spec:
  rules:
    - host: {namespace}.localhost
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {{service: {{name: web, port: {{number: {port}}}}}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: job
  namespace: {namespace}
  annotations: {{{pinned}, argocd.argoproj.io/hook: PreSync}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{{{container}, command: ["{hook}"]}}]
"""


class Work:
    def __init__(self, tidelog):
        self.prefix = f"tidelog-soak-{secrets.token_hex(3)}"
        self.started = 0
        """Releases. Each adds at most one image and one Secret value."""
        self.done = Counter()
        self.surprises = []
        self._tidelog, self._files = tidelog, root_archive()

    def releases(self):
        """Takes a step each time that it is advanced, as does `churn`."""
        file, port = self._tidelog.home / "soak.yaml", pick_port()
        image, word = "", 0
        for number, (kind, faults) in enumerate(cycle(RELEASES.items())):
            self.started += 1
            if "image" in kind:
                image = self._build("web", number)
            if "Secret" in kind or faults:
                word = number
            file.write_text(app("soak", image, word, port, **faults))
            deploy = ("deploy", "-f", file, "-n", "soak", "--timeout", "5m")
            if self._run(*deploy, status=1 if faults else 0):
                self.done["bad releases" if faults else "good releases"] += 1
            yield

    def churn(self):
        """Each app has a namespace, and so a Docker network, an image and a port of its own."""
        file = self._tidelog.home / "brief.yaml"
        for number in count():
            name = f"brief-{number}"
            file.write_text(app(name, self._build("brief", number), name, pick_port()))
            steps = [
                self._run("apply", "-f", file),
                self._run(
                    "wait", "job/job", "--for=condition=Complete", "--timeout=5m", "-n", name
                ),
                self._run("rollout", "status", "deployment/web", "-n", name),
                self._run("delete", "-f", file),
            ]
            self.done["short-lived apps"] += all(steps)
            yield

    def _build(self, name, number):
        """A new image takes the old one's name, as after `docker build`."""
        image = f"{self.prefix}-{name}:1"
        changes = ("-c", "ENV PATH=/bin", "-c", f"ENV BUILD={name}-{number}")
        docker("import", *changes, "-", image, data=self._files)
        return image

    def _run(self, *arguments, status=0):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with self._tidelog.popen(*arguments, **pipes) as command:
            output = command.stdout.read()
        if command.returncode != status:
            self.surprises.append(output)
            print(f"  Unexpected, of {arguments[0]}: {output}", flush=True)
        return command.returncode == status
