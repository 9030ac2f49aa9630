"""Real Compose files are read as `docker compose config` reads them, or refused with a reason."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from conformance.conftest import REFERENCE
from tests.support.compose import find_compose
from tidelog.cli.compose_files import read_project
from tidelog.cli.input_files import read_files
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.compute.env_vars import expand

FILES = sorted((REFERENCE / "files" / "compose").glob("*.yaml"))
# Each refusal, and an edit that follows its advice, so that the rest of the file is compared too.
REFUSALS = {
    "docker-elk": [("network_mode: is not supported", r"(?m)^ +network_mode: .*\n", "")],
    "docker-kong": [("driver_opts: is not supported", r" +driver_opts:\n.*\n.*\n", "")],
}
DOTENV = """\
COMPOSE_PROFILES=*
POSTGRES_USER=shop # a comment
export POSTGRES_PASSWORD='pa$$ "word'
DB_PASSWORD="${POSTGRES_USER}\\n$$(HOME)"
N8N_VERSION=1.2
ERPNEXT_VERSION=v15
"""
SYNTAX = r"""
x-base: &base {image: "app:${TAG:-1}", volumes: ["data:/data", "./a:/b:ro"]}
services:
  base:
    <<: *base
    environment: {A: 1.10, B: 010, C: yes, D: True, E: 0x10, F: 1_000, G: "$1 $", POSTGRES_USER: }
    ports: ["8000-8001:80-81", 3000, "[::1]:5:6", "127.0.0.1::7", {target: 9, published: "90"}]
    command: a "b c" 'd\e' f\ g "h\"i\n" j#k "" -p ${POSTGRES_USER} && b
  child:
    extends: base
    entrypoint: a 2>b
    env_file: syntax.env
    environment: ["A=${NO:-{a}}b${NO:-${POSTGRES_USER:+x}y}${NO+z}${NO-$$}", B]
    volumes: [{type: bind, source: ./c, target: /data}]
    ports: !override ["81:80", "82:80"]
    command: !reset null
    depends_on: [base]
volumes: {data: {name: kept}}
"""
SYNTAX_ENV = """\
E1=plain # comment
E2="x\\ny \\" \\$E1 $E1 \\\\ \\q \\0101"
E3='a $E1 \\' b'
E4: yaml
export E5 = sp ace\x20
E6=a#b
E7="two
lines" # comment
E8=${NO:-d}$$x $ y
POSTGRES_PASSWORD
E9= # not a comment
E10="a" E11=b
E.x-y[0]=a\\nb
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "My_Shop"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in set(os.environ) - {"PATH", "HOME"}:
        monkeypatch.delenv(name)
    (folder / ".env").write_text(DOTENV)
    return folder


def read(text):
    Path("compose.yaml").write_text(text)
    return read_project(read_files(["compose.yaml"]), name=None, namespace=None)


def accepted(file):
    """The file's app, once it has the files that it names and its refusals are put right."""
    text = file.read_text()
    for name in re.findall(r"(?m)^ +(?:env_)?file: (\S+)", text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"FROM_FILE={name}\nUSER_AGAIN=$POSTGRES_USER\n")
    for reason, pattern, replacement in REFUSALS.get(file.stem, ()):
        assert any(reason in error for error in read(text).manifests.errors)
        text = re.sub(pattern, replacement, text)
    app = read(text)
    assert app.manifests.errors == []
    return app


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_file_is_read_or_refused_with_a_reason(file):
    assert accepted(file).dependencies


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_file_agrees_with_compose(file):
    assert_agrees(accepted(file))


def test_the_corners_of_the_syntax_agree_with_compose(folder):
    (folder / "syntax.env").write_text(SYNTAX_ENV)
    app = read(SYNTAX)
    assert app.manifests.errors == []
    assert_agrees(app)


def compose_config():
    if not (compose := find_compose("current")):
        pytest.skip("a current Compose is not installed")
    command = [*compose, "config", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.replace("$$", "$"))


def assert_agrees(app):
    config = compose_config()
    found = {(d.kind, d.name): to_manifest(d) for d in app.manifests.documents}
    secrets = {app.manifests.documents[i].name: v for i, v in app.manifests.secrets.items()}
    assert app.name == config["name"].replace("_", "-")
    assert app.dependencies.keys() == {name.replace("_", "-") for name in config["services"]}
    for name, service in config["services"].items():
        ours = from_manifests(name.replace("_", "-"), app, found, secrets)
        assert ours == from_compose(name, service, config), name


def from_compose(name, service, config):
    entrypoint, command = service.get("entrypoint"), service.get("command") or []
    test = service.get("healthcheck", {}).get("test", [])
    mounts = {
        each["target"]: (
            config["volumes"][each["source"]]["name"]
            if each["type"] == "volume" and "source" in each
            else each.get("source") and os.path.normpath(each["source"]),
            each.get("read_only", False),
        )
        for each in service.get("volumes", ())
    }
    for each in service.get("secrets", ()):
        content = Path(config["secrets"][each["source"]]["file"]).read_bytes()
        mounts[str(Path("/run/secrets", each["target"]))] = (content, True)
    if build := service.get("build"):
        options = {f"--build-arg={k}={v}" for k, v in build.get("args", {}).items()}
        options |= {f"--target={build['target']}"} if "target" in build else set()
    return {
        "image": service.get("image", f"{config['name']}-{name}"),
        "build": build and (build["context"], options),
        "command": (command, []) if entrypoint == [] else (entrypoint or [], command),
        "env": {k: v for k, v in service.get("environment", {}).items() if v is not None},
        "test": ["/bin/sh", "-c", *test[1:]] if test[:1] == ["CMD-SHELL"] else test[1:],
        "mounts": {os.path.normpath(target): mount for target, mount in mounts.items()},
        "ports": {
            (p["target"], int(p["published"]), p.get("host_ip") not in {"127.0.0.1", "::1"})
            for p in service.get("ports", ())
            if p["protocol"] == "tcp" and "published" in p
        },
        "needs": {n: how["condition"] for n, how in service.get("depends_on", {}).items()},
        "replicas": service.get("deploy", {}).get("replicas", 1),
    }


def from_manifests(name, app, found, secrets):
    workload = (found.get(("Deployment", name)) or found["Job", name])["spec"]
    pod = workload["template"]["spec"]
    (container,) = pod["containers"]
    env = {}
    for variable in container.get("env", ()):
        ref = variable.get("valueFrom", {}).get("secretKeyRef")
        value = ref and secrets[ref["name"]][ref["key"]].decode()
        env[variable["name"]] = value if ref else expand(variable.get("value", ""), env)
    probe = container.get("readinessProbe", {}).get("exec", {}).get("command", ())
    test = [expand(word, {}) for word in probe if word != "HEALTHCHECK"]
    if test and (hidden := re.fullmatch(r'eval "\$(\w+)"', test[-1])):
        test[-1] = env[hidden[1]]

    def source(volume):
        if claim := volume.get("persistentVolumeClaim"):
            return found["PersistentVolumeClaim", claim["claimName"]]["spec"].get("volumeName")
        if secret := volume.get("secret"):
            return secrets[secret["secretName"]]["content"]
        return volume.get("hostPath", {}).get("path")

    volumes = {volume["name"]: source(volume) for volume in pod.get("volumes", ())}
    if build := app.builds.get(name):
        options = {each for each in build.options if each.startswith(("--build-arg", "--target"))}
    return {
        "image": container["image"],
        "build": build and (build.context, options),
        "command": tuple(
            [expand(word, env) for word in container.get(key, ())] for key in ("command", "args")
        ),
        "env": {k: v for k, v in env.items() if not k.startswith("TIDELOG_VALUE_")},
        "test": test,
        "mounts": {
            each["mountPath"]: (volumes[each["name"]], each.get("readOnly", False))
            for each in container.get("volumeMounts", ())
        },
        "ports": {
            (port["targetPort"], port["nodePort"], each["spec"]["type"] == "NodePort")
            for (kind, _), each in found.items()
            if kind == "Service" and each["spec"]["selector"] == {"app": name}
            for port in each["spec"].get("ports", ())
            if "nodePort" in port
        },
        "needs": app.dependencies[name],
        "replicas": workload.get("replicas", 1),
    }
