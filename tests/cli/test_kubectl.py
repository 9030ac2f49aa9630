"""kubectl's habits, typed into a shell against a real Tidelog."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.manifests import resource
from tests.support.tidelog import TIDELOG
from tests.support.waiting import wait_for
from tidelog.cli.kubectl_hints import HINTS

WEB = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, command: [sh, -c, "echo hello; exec sleep 600"]}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 18080}]}
"""


@pytest.fixture
def shell(cli, tmp_path):
    (tmp_path / "app/z").mkdir(parents=True)
    (tmp_path / "app/web.yaml").write_text(WEB)
    conf = resource("ConfigMap", "conf", data={"app.ini": "fast"})
    (tmp_path / "app/z/conf.json").write_text(json.dumps(conf))

    def run(line, **variables):
        script = f'tidelog() {{ "{TIDELOG}" "$@"; }}; k() {{ tidelog "$@"; }}\n{line}'
        done = subprocess.run(
            ["bash", "-c", script],
            cwd=tmp_path,
            env=cli.tidelog.environ | {"TIDELOG_NAMESPACE": cli.namespace} | variables,
            input="",
            capture_output=True,
            text=True,
            check=False,
        )
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.mark.long
@pytest.mark.timeout(300)
def test_everyday_commands_work_or_say_what_to_type(shell):
    failed = []
    for line in Path(__file__).with_name("everyday_commands.txt").read_text().splitlines():
        if found := re.fullmatch(r"(.*)  => (?:exit (\d): )?(.*)", line):
            status, output = shell(found[1])
            if status != int(found[2] or 0) or not re.search(found[3], output):
                failed.append(f"{found[1]}\nexit {status}: {output}")
        else:
            assert line.startswith("#")
    assert not failed, "\n".join(failed)


@pytest.mark.long
def test_what_the_errors_say_to_type_works(shell):
    assert shell("cp app/web.yaml .; k apply -f web.yaml; k rollout status deploy/web")[0] == 0
    # These never end, or need a terminal, kubectl or the name of a host.
    others = {HINTS[verb] for verb in ("attach", "debug", "taint")}
    for text in sorted(dict.fromkeys(HINTS.values()), key=lambda text: "delete d" in text):
        if text in others or "kubectl" in text:
            continue
        if manifest := re.search(r"(?s)tidelog apply -f - <<.*", text):
            script = manifest[0].replace("-f -", "--dry-run -f -")
        else:
            script = "\n".join(re.findall(r"(?m)^  (.*)", text))
        assert script
        status, output = shell(f"set -e\n{script}")
        assert status == 0, script + output


def test_a_manifests_own_namespace_overrides_the_default_and_not_the_flag(cli, shell):
    other = json.dumps(resource("ConfigMap", "c") | {"metadata": {"name": "c", "namespace": "own"}})
    _, output = shell(f"echo '{other}' | k apply -R -f app/z -f - --dry-run -o json")
    assert [each["namespace"] for each in json.loads(output)["results"]] == [cli.namespace, "own"]
    assert "but -n says" in cli.error("apply", "-f", "-", input=other)


def test_a_confined_token_defaults_to_its_namespace(cli, shell):
    token = cli.json("token", "create", cli.namespace, "--role", "deploy")["token"]
    variables = cli.tidelog.env | {"TIDELOG_TOKEN": token, "TIDELOG_NAMESPACE": ""}
    _, output = shell("k apply -f app/z; k get cm -o name; k get pods", **variables)
    assert output.splitlines() == [
        "configmap/conf created",
        "configmap/conf",
        f"No resources found in {cli.namespace} namespace.",
    ]


def test_a_diff_says_that_a_secret_changes_and_not_how(cli):
    cli.apply(resource("Secret", stringData={"key": "before"}))
    changed = json.dumps(resource("Secret", stringData={"key": "after"}))
    done = cli.run("diff", "-f", "-", input=changed, check=False)
    expected = f"~ Secret/web (in {cli.namespace}): its values change\n"
    assert (done.returncode, done.stdout) == (1, expected)
    assert "not a resource" in cli.error("diff", "-f", "-", input="text", status=2)


def test_a_mistyped_field_deletes_nothing(cli):
    cli.apply(resource("ConfigMap", data={}))
    assert "cannot be selected" in cli.error("delete", "cm", "--field-selector", "status.phase!=a")
    assert cli.out("delete", "cm", "--field-selector", "metadata.name!=a").endswith("web deleted\n")


@pytest.mark.long
def test_a_watch_shows_only_what_the_field_selector_matches(cli):
    cli.apply(resource("ConfigMap", "a"), resource("ConfigMap", "b"))
    args = ("--field-selector", "metadata.name!=b", "-o", 'jsonpath={.metadata.name}{"\\n"}')
    with cli.following("get", "cm", "-w", *args) as (_, line):
        assert line() == "a"
        cli.run("delete", "cm", "b")
        cli.apply(resource("ConfigMap", "c"))
        assert line() == "c"


@pytest.mark.long
def test_set_env_reaches_the_pods_of_a_release_and_keeps_its_size(cli, shell):
    status, output = shell(
        "set -e; k deploy -f app/web.yaml; k scale deploy/web --replicas 1;"
        "k create secret generic db --from-literal key=one;"
        "k set env deploy/web --from secret/db A=1; k rollout status deploy/web"
    )
    assert status == 0, output
    cli.ready_pods(1)
    wait_for(lambda: cli.out("exec", "deploy/web", "--", "sh", "-c", "echo $KEY$A") == "one1\n")
