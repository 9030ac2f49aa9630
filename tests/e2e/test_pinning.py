"""Pinned revisions on a real `up`: what the pods really read and run."""

import json

import pytest

from tests.support.docker import docker, require_image
from tests.support.image_registry import image_registry
from tests.support.tidelog import Tidelog
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port

pytestmark = pytest.mark.long

CONFIG = """
apiVersion: v1
kind: Secret
metadata: {{name: env}}
stringData: {{WORD: hush-{0}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: files}}
data: {{mode: file-{0}}}
"""
WEB = """
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web, annotations: {{tidelog.io/pin: "true"}}}}
spec:
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web}}}}
    spec:
      terminationGracePeriodSeconds: 0
      volumes: [{{name: files, configMap: {{name: files}}}}]
      containers:
        - name: app
          image: {image}
          command: [sh, -c, 'echo $BUILD $WORD `cat {folder}/mode`; exec sleep 600']
          envFrom: [{{secretRef: {{name: env}}}}]
          volumeMounts: [{{name: files, mountPath: {folder}}}]
"""


def assert_runs(tidelog, expected):
    def output():
        pods = tidelog.json("get", "pods")["items"]
        assert len(pods) == 1
        assert tidelog.run("logs", pods[0]["metadata"]["name"]).stdout.strip() == expected
        return True

    tidelog.run("rollout", "status", "deploy/web", "--timeout", "80s")
    wait_for(output, timeout=60)


def test_a_restored_backup_can_go_back_to_values_that_no_secret_has(tidelog, tmp_path):
    tidelog.apply(CONFIG.format(1) + "---" + WEB.format(image="null", folder="files"))
    assert_runs(tidelog, "hush-1 file-1")
    assert "it is pinned" in tidelog.apply(CONFIG.format(2)).stdout
    assert_runs(tidelog, "hush-2 file-2")
    assert "hush-" not in tidelog.run("log", "-o", "json").stdout
    tidelog.run("backup", tmp_path / "backup")
    restored = Tidelog(tmp_path / "restored")
    tidelog.down()
    restored.run("restore", tmp_path / "backup")
    try:
        restored.up()
        restored.run("rollout", "undo", "deploy/web")
        assert_runs(restored, "hush-1 file-1")
    finally:
        restored.finish()


@pytest.mark.docker
def test_a_moved_tag_is_a_new_revision_and_undo_runs_the_old_image(tidelog, tmp_path):
    base, port = require_image(), pick_port()
    tag = f"127.0.0.1:{port}/app:v1"
    web = CONFIG.format(1) + "---" + WEB.format(image=tag, folder="/files")

    def build(name, *, push=False):
        recipe = f"FROM {base}\nENV BUILD={name} REGISTRY={port}\n".encode()
        docker("build", "--quiet", "--tag", tag, "-", data=recipe)
        if push:
            docker("push", tag)
            docker("rmi", tag)

    def pinned():
        return tidelog.json("get", "deploy/web")["status"]["pinned"]["images"][tag]

    with image_registry(tmp_path, port):
        refused = tidelog.run("apply", "-f", "-", input=web, check=False)
        assert (refused.returncode, f"cannot pin the image {tag}" in refused.stderr) == (1, True)
        build("local")
        tidelog.apply(web)
        assert_runs(tidelog, "local hush-1 file-1")
        local = pinned()
        assert "configured" not in tidelog.apply(web).stdout
        build("pushed", push=True)
        assert json.loads(docker("inspect", local))[0]["RepoTags"], "a prune would delete it"
        tidelog.apply(web)
        assert_runs(tidelog, "pushed hush-1 file-1")
        assert pinned().startswith(f"127.0.0.1:{port}/app@sha256:")
        assert "configured" not in tidelog.apply(web).stdout
        build("moved", push=True)
        tidelog.run("set", "image", "deploy/web", f"app={tag}")
        assert_runs(tidelog, "moved hush-1 file-1")
    for revision, name in ((2, "pushed"), (1, "local")):
        tidelog.run("rollout", "undo", "deploy/web", "--to-revision", revision)
        assert_runs(tidelog, f"{name} hush-1 file-1")
