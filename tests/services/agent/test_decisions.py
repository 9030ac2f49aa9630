"""The small pure decisions: restarts, probes, variables, pulls and samples."""

import base64

import pytest
from msgspec.structs import replace

from tests.services.agent.bench import pod_spec
from tidelog.services.agent import restart_policy
from tidelog.services.agent.docker.images import full_name, logins_for, wants_pull
from tidelog.services.agent.downward_api import Addresses
from tidelog.services.agent.driver import Usage
from tidelog.services.agent.launch import StartBlocked, plan
from tidelog.services.agent.probes import ProbeStreak
from tidelog.services.agent.restart_policy import ContainerState
from tidelog.services.agent.usage_metrics import pod_samples
from tidelog.shared.model.base import EventId, Ref, Target
from tidelog.shared.model.compute.env_vars import expand
from tidelog.shared.model.compute.pod import Exit, Pod, PodStatus
from tidelog.shared.model.compute.pod_template import Container, PodTemplate, TemplateSpec
from tidelog.shared.model.compute.probes import Probe
from tidelog.shared.model.world import World

ADDRESSES = Addresses("127.0.0.1", "127.0.0.1")


def pod_of(container, **fields):
    spec, made = TemplateSpec(PodTemplate(pod_spec(container))), EventId(1, 0)
    ref = Ref("Pod", "shop", "web-1", "u")
    return Pod(ref=ref, created=0, spec=spec, applied=made, because=made, **fields)


def launch_of(container, contents, given=None):
    pod = pod_of(container, labels={"app": "web"})
    return plan(pod, pod.template.spec.containers[0], contents, ADDRESSES, given or {})


def delays(lengths):
    state, now, found = ContainerState(), 1000, []
    for length in lengths:
        state = restart_policy.record_exit(
            restart_policy.record_start(state, now, 1, None), Exit("Error", now + length, 1)
        )
        found.append(restart_policy.restart_delay(state, now + length))
        state, now = restart_policy.next_attempt(state), now + length + found[-1] + 1
    return found


def test_restarts_back_off_from_nothing_to_five_minutes():
    assert delays([1] * 9) == [0, 10, 20, 40, 80, 160, 300, 300, 300]


def test_a_restart_counts_once_its_run_has_started_or_failed_to():
    crashed = restart_policy.record_exit(
        restart_policy.record_start(ContainerState(), 1, 1, None), Exit("Error", 2, 1)
    )
    waiting = restart_policy.next_attempt(crashed)
    running = restart_policy.record_start(waiting, 3, 2, None)
    failed = restart_policy.record_exit(waiting, Exit("StartError", 3))
    over = restart_policy.record_exit(running, Exit("Error", 4, 1))
    assert [state.status.restarts for state in (waiting, running, failed, over)] == [0, 1, 1, 1]


def test_ten_good_minutes_reset_the_back_off():
    assert delays([1, 1, 599, 600, 1]) == [0, 10, 20, 0, 10]


def test_a_clock_set_back_neither_reorders_a_run_nor_lengthens_its_back_off():
    state = restart_policy.record_exit(
        restart_policy.record_start(ContainerState(crashes=1), 5000, 1, None), Exit("Error", 100, 1)
    )
    assert state.status.last_exit.time > state.status.started
    assert restart_policy.restart_delay(state, now=100) == 10


@pytest.mark.parametrize(
    ("policy", "reason", "phase"),
    [
        ("Always", "Completed", "Running"),
        ("OnFailure", "Completed", "Succeeded"),
        ("OnFailure", "OOMKilled", "Running"),
        ("Never", "Completed", "Succeeded"),
        ("Never", "Lost", "Failed"),
        ("OnReboot", "Lost", "Running"),
        ("OnReboot", "Error", "Failed"),
    ],
)
def test_the_restart_policy_decides_what_an_exit_means(policy, reason, phase):
    state = restart_policy.record_exit(
        restart_policy.record_start(ContainerState(), 1, 1, None), Exit(reason, 2)
    )
    assert restart_policy.phase(pod_spec({}, restartPolicy=policy), {"app": state}) == phase


def test_a_probe_decides_once_for_each_streak_that_reaches_its_threshold():
    probe, streak, decided = Probe(success_threshold=2, failure_threshold=3), ProbeStreak(), ""
    for result in "--+----+++":
        streak = streak.then(passed=result == "+")
        decided += result if streak.reached_threshold(probe) else "."
    assert decided == ".....-..+."


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$(A)-$(A)", "1-1"),
        ("$(UNKNOWN) $A ${A} $() $(A", "$(UNKNOWN) $A ${A} $() $(A"),
        ("$$(A) $$$(A) $$ $", "$(A) $1 $ $"),
        ("$(B)", "$(A)"),
    ],
)
def test_variables_expand_as_in_kubernetes(text, expanded):
    assert expand(text, {"A": "1", "B": "$(A)"}) == expanded


def test_a_variable_sees_those_before_it_and_cannot_move_the_port():
    env = [
        {"name": "PORT", "value": "80"},
        {"name": "A", "value": "$(FROM):$(PORT):$(APP)"},
        {"name": "APP", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}},
        {"name": "NO", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k", "optional": True}}},
    ]
    container = {"env": env, "envFrom": [{"configMapRef": {"name": "c"}}], "args": ["$(APP)"]}
    launch = launch_of(container, {Target("ConfigMap", "c"): {"FROM": b"x"}}, {"PORT": "2"})
    assert launch.env == {"FROM": "x", "PORT": "2", "A": "x:2:$(APP)", "APP": "web"}
    assert launch.args == ("web",)


@pytest.mark.parametrize(
    ("values", "problem"),
    [({}, "Secret/s has no key 'k'"), ({"k": b"\xff"}, "not text"), ({"k": b"a\0"}, "not text")],
)
def test_a_value_that_cannot_be_had_is_named(values, problem):
    env = [{"name": "K", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
    with pytest.raises(StartBlocked, match=problem):
        launch_of({"env": env}, {Target("Secret", "s"): values})


def test_a_secret_is_never_expanded_into_a_probes_command_line():
    container = {
        "envFrom": [{"secretRef": {"name": "s"}}],
        "env": [{"name": "URL", "value": "db://$(K)"}],
    }
    launch = launch_of(container, {Target("Secret", "s"): {"K": b"sesame"}}, {"PORT": "2"})
    assert launch.expand_without_secrets(("$(K) $(URL) $(PORT)",), {"PORT": "2"}) == (
        "$(K) $(URL) 2",
    )
    assert "sesame" not in repr(launch)


@pytest.mark.parametrize(
    ("image", "policy", "was_pulled", "pulls"),
    [
        ("app:1", None, True, False),
        ("host:5000/app", None, True, True),
        ("app:latest", None, True, True),
        ("app:latest", None, False, False),
        ("app:latest", "IfNotPresent", True, False),
        ("app:1", "Always", False, True),
    ],
)
def test_when_an_image_that_is_here_is_pulled_again(image, policy, was_pulled, pulls):
    assert wants_pull(Container("app", image, policy), was_pulled=was_pulled) == pulls


@pytest.mark.parametrize(
    ("server", "image", "matches"),
    [
        ("https://index.docker.io/v1/", "team/app", True),
        ("https://index.docker.io/v1/", "example.com/app", False),
        ("example.com", "example.com/team/app:1", True),
        ("example.com", "example.com.test/app", False),
        ("example.com/team", "example.com/teammate/app", False),
    ],
)
def test_a_login_goes_only_to_its_own_registry(server, image, matches):
    auths = {server: {"auth": base64.b64encode(b"me:a:b").decode()}}
    expected = [{"username": "me", "password": "a:b"}] if matches else []
    assert list(logins_for(auths, full_name(image))) == expected


@pytest.mark.parametrize(
    ("resources", "percent"),
    [
        ({}, 25),
        ({"requests": {"cpu": "100m"}}, 250),
        ({"requests": {"cpu": "100m"}, "limits": {"cpu": "500m"}}, 50),
    ],
)
def test_a_groups_utilization_is_of_the_limit_else_the_request_else_a_core(resources, percent):
    owner = Ref("AutoScalingGroup", "shop", "web", "g")
    ready = PodStatus(ready_since=1, was_ready=True)
    pod = pod_of({"resources": resources}, owner=owner, status=ready)
    cpu, memory, group = pod_samples(World(), pod, Usage(0.25, 9), now=5)
    assert (cpu.value, memory.value, group.value, group.unit) == (0.25, 9, percent, "Percent")
    assert cpu.dimensions == {"namespace": "shop", "pod": "web-1"}
    assert group.dimensions == {"namespace": "shop", "AutoScalingGroupName": "web"}
    assert len(pod_samples(World(), replace(pod, status=PodStatus()), Usage(0.25, 9), now=5)) == 2
