"""Real Heat templates. Their user data is only handed to a pod, which leaves it alone."""

import json
import sys
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from conformance.conftest import REFERENCE
from tests.support import heat
from tests.support import manifests as make
from tests.support.tidelog import is_alive
from tests.support.waiting import wait_for
from tidelog.cli.input_files import read_files
from tidelog.shared.dialects.reader import read_manifests
from tidelog.shared.model.config.resources import SettingsSpec

FOLDER = REFERENCE / "files/templates"
FILES = sorted(
    path
    for path in FOLDER.glob("*.*")
    if path.name.startswith("heatcfn-") or b"heat_template_version" in path.read_bytes()
)
UNMAPPED = "hot-autoscaling_using_mistral.yaml"
APP = {"name": "app", "command": [sys.executable, "-m", "http.server", "-b", "$(HOST)", "$(PORT)"]}
IMAGE = make.resource("MachineImage", "default", spec={"template": {"spec": {"containers": [APP]}}})

each_file = pytest.mark.parametrize("path", FILES, ids=[path.name for path in FILES])


def check(*paths, **parameters):
    files = read_files(map(str, paths))
    return read_manifests(
        files, namespace=None, settings=SettingsSpec(), stack="s", parameters=parameters
    )


def sections(path):
    return {key.lower(): value for key, value in yaml.safe_load(path.read_bytes()).items()}


def with_an_image(path, *others):
    names = (name for name in sections(path)["parameters"] if name.lower() == "image")
    return check(path, *others, **dict.fromkeys(names, "fedora"))


@pytest.fixture
def environment(tmp_path):
    path = tmp_path / "environment.yaml"
    path.write_text('resource_registry: {"NovaNetwork::Server": server.yaml}')
    parameters = {name: {} for name in ("image", "flavor", "security_group", "metadata")}
    server = heat.server(metadata={"get_param": "metadata"})
    member = heat.hot({"server": server}, parameters=parameters)
    (tmp_path / "server.yaml").write_text(json.dumps(member))
    return path


@each_file
def test_a_template_passes_or_asks_for_its_image_or_its_environment(path):
    for error in check(path).errors:
        if path.name == UNMAPPED:
            assert "'NovaNetwork::Server' is no type of Heat's. Add the environment" in error
        else:
            assert error.lower().endswith("add -p image=value")
            assert "default" not in next(
                value
                for name, value in sections(path)["parameters"].items()
                if name.lower() == "image"
            )


@each_file
def test_each_resource_becomes_something_or_is_said_to_be_skipped(path, environment):
    manifests = with_an_image(path, environment)
    assert manifests.errors == []
    stack = manifests.documents[-1].spec
    made = {member.name.lower() for member in stack.resources}
    for name, resource in sections(path)["resources"].items():
        is_part_of_a_service = resource.get("type", "").endswith(
            ("::Listener", "::HealthMonitor", "::LoadBalancer")
        )
        if name in stack.skipped:
            assert any(f"esources.{name}: " in w and "is skipped" in w for w in manifests.warnings)
        else:
            assert f"s-{name}".lower() in made or (is_part_of_a_service and "s-pool" in made)
    outputs = sections(path).get("outputs", {})
    assert stack.outputs.keys() == {name for name in outputs if "condition" not in outputs[name]}


@each_file
def test_each_alarm_reads_its_groups_own_series_and_calls_a_policy(path, environment):
    documents = with_an_image(path, environment).documents
    names = {(each.kind, each.name) for each in documents}
    for spec in (each.spec for each in documents if each.kind == "Alarm"):
        [group] = spec.dimensions.values()
        assert ("AutoScalingGroup", group.removeprefix("AutoScalingGroup/")) in names
        assert spec.namespace in {"AWS/EC2", "tidelog"}
        assert ("ScalingPolicy", spec.alarm_actions[0].policy) in names


@pytest.mark.timeout(240)
def test_a_template_scales_real_processes_by_its_signal_url_and_by_its_alarm(reference, tidelog):
    """Each way has a stack of its own, since either starts a cooldown of a minute."""

    def processes(stack, number):
        pods = tidelog.json("get", "pods", "-n", stack)["items"]
        assert [pod["status"].get("ready") for pod in pods] == [True] * number
        return {pod["status"]["pid"] for pod in pods}

    def signal(url):
        with build_opener(ProxyHandler({})).open(url, data=b"") as response:
            return json.load(response)["result"]

    for stack in ("idle", "signalled"):
        files = ("-f", FOLDER / "hot-autoscaling.yaml", "-f", "-")
        options = ("-n", stack, "--stack", stack, "-p", "image=fedora")
        tidelog.run("apply", *files, *options, input=json.dumps(IMAGE))
    older = wait_for(lambda: processes("idle", 1))
    tidelog.run("scale", "asg/idle-asg", "-n", "idle", "--replicas", 2)

    wait_for(lambda: processes("signalled", 1))
    outputs = tidelog.json("get", "stack/signalled", "-n", "signalled")["status"]["outputs"]
    url = outputs["scale_up_url"]
    assert (url.endswith("/signal"), signal(url)) == (True, "executed")
    assert all(map(is_alive, wait_for(lambda: processes("signalled", 2))))
    assert signal(url) == "dropped"

    # The pods use no CPU, so at its next evaluation the low alarm takes the older one away.
    assert wait_for(lambda: processes("idle", 1), timeout=150) != older
    chain = tidelog.json("why", "asg/idle-asg", "-n", "idle")["chain"]
    assert "Alarm/idle-cpu_alarm_low" in {event["resource"] for event in chain}

    tidelog.run("export", export := tidelog.home / "export")
    exported = tidelog.run("get", "stacks", "-n", "signalled", "--from", export, "-o", "json")
    assert "scale_up_url" in exported.stdout
    assert url.split("/")[-2] not in exported.stdout + tidelog.run("log", "-o", "json").stdout
    tidelog.run("delete", "stack", "signalled", "-n", "signalled")
    wait_for(lambda: tidelog.json("get", "pods", "-n", "signalled")["items"] == [])
