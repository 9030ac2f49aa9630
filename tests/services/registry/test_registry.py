import pytest

from tests.support.documents import (
    alarm,
    auto_scaling_group,
    deployment,
    document,
    launch_configuration,
    pod,
    policy,
    replica_set,
    settings,
)
from tidelog.shared.model.alarms.alarm import Action
from tidelog.shared.model.base import Resource, Target
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.log.inputs import Apply, Delete, Label


def verbs(answer):
    return [result.verb for result in answer.results]


def deleted(answer):
    return sorted(str(result.resource) for result in answer.results)


def test_applying_the_same_again_writes_nothing(scene):
    documents = (launch_configuration(), auto_scaling_group(), policy("p", 1), alarm(fires=["p"]))
    assert verbs(scene.apply(*documents)) == ["created"] * 4
    position = scene.world.position
    assert verbs(scene.apply(*documents)) == ["unchanged"] * 4
    assert scene.world.position == position


def test_a_dry_run_answers_and_changes_nothing(scene):
    assert verbs(scene.apply(replica_set(), dry_run=True)) == ["created"]
    assert scene.all("rs") == []


def test_one_error_stops_the_whole_apply_and_every_error_is_named(scene):
    documents = (replica_set(), launch_configuration(name="lc1"), auto_scaling_group(maximum=9999))
    assert scene.refusal(Apply, documents).splitlines() == [
        "spec.maxSize: at most 5000 pods are allowed (the setting maxPodsPerGroup)",
        (
            "spec.launchConfigurationName: there is no LaunchConfiguration/lc in the namespace "
            "default, nor in these files (did you mean lc1?)"
        ),
    ]


@pytest.mark.parametrize(
    ("documents", "problem"),
    [
        ([replica_set(selector={"app": "web", "x": "y"})], "spec.selector: it cannot change"),
        ([pod("solo", {}, node_name="b")], "what a pod runs cannot change"),
        ([policy("p", 1)], "spec.target: there is no AutoScalingGroup/asg"),
        ([replica_set(), replica_set()], "ReplicaSet/web is given twice"),
        ([settings(max_pods_per_group=2), replica_set(3)], "at most 2 pods"),
    ],
)
def test_what_cannot_be_applied_is_refused(scene, documents, problem):
    scene.apply(replica_set(), pod("solo", {}))
    assert problem in scene.refusal(Apply, tuple(documents))


def test_a_deployments_set_is_managed_only_through_it(scene):
    scene.apply(deployment())
    [owned] = scene.all("rs")
    targeting = policy("p", 1, target=str(owned.ref))
    assert "Apply that instead" in scene.refusal(Apply, (replica_set(name=owned.name),))
    assert "Target that instead" in scene.refusal(Apply, (targeting,))


def test_create_does_not_overwrite(scene):
    scene.apply(replica_set())
    assert "already exists" in scene.refusal(Apply, (replica_set(5),), only_create=True)


def test_what_will_not_work_as_written_gets_a_warning(scene):
    answer = scene.apply(
        launch_configuration(), auto_scaling_group(zones=("z",)), alarm(fires=["p"])
    )
    assert [(warning.document, warning.field) for warning in answer.warnings] == [
        (1, "spec.availabilityZones[0]"),
        (2, "spec.alarmActions[0].policy"),
    ]


def test_a_files_count_replaces_one_set_by_hand(scene):
    scene.apply(replica_set(3))
    scene.scale("rs/web", 8)
    assert verbs(scene.apply(replica_set(3))) == ["configured"]
    assert len(scene.pods) == 3


@pytest.mark.parametrize(
    ("documents", "why"),
    [
        ([replica_set(None)], "the file gives none"),
        ([replica_set(3), policy("p", 1, target="ReplicaSet/web")], "a policy scales it"),
    ],
)
def test_the_live_count_stays_and_apply_says_so(scene, documents, why):
    scene.apply(replica_set(3))
    scene.scale("rs/web", 8)
    assert scene.apply(*documents).results[0].note == f"keeps its live count of 8, as {why}"
    assert len(scene.pods) == 8


def test_policies_of_two_targets_may_share_a_name_but_an_action_must_say_which(scene):
    scene.apply(replica_set(1, "x", selector={}), launch_configuration(), auto_scaling_group())
    scene.apply(policy("p", 1), policy("p", 2, target="ReplicaSet/x"))
    assert "Give the action a target" in scene.refusal(Apply, (alarm(fires=["p"]),))
    scene.apply(alarm(alarm_actions=(Action("p", Target("ReplicaSet", "x")),)))
    scene.load(95, seconds=5)
    assert (scene.get("rs/x").size.desired, scene.get("asg/asg").size.desired) == (3, 1)


def test_a_group_and_its_configuration_are_deleted_in_order(scene):
    scene.apply(launch_configuration(), auto_scaling_group())
    group, configuration = scene.get("asg/asg").ref, scene.get("lc/lc").ref
    assert "tidelog scale asg asg --min 0 --replicas 0" in scene.refusal(Delete, (group,))
    assert "is in use by AutoScalingGroup/asg" in scene.refusal(Delete, (configuration,))
    scene.scale("asg/asg", 0, minimum=0, wait=0)
    scene.delete("asg/asg")
    scene.delete("lc/lc")
    assert scene.all("pods") == []


def test_force_deletes_a_group_with_its_pods(scene):
    scene.apply(launch_configuration(), auto_scaling_group(3))
    scene.delete("asg/asg", force=True)
    assert (scene.all("pods"), scene.hosts["a"].pods) == ([], {})


def test_a_target_takes_along_its_policies_and_the_alarms_left_with_no_action(scene):
    scene.apply(
        *(replica_set(0, name) for name in "xy"),
        *(policy(f"grow-{name}", 1, target=f"ReplicaSet/{name}") for name in "xy"),
        alarm("only-x", fires=["grow-x"]),
        alarm("both", fires=["grow-x", "grow-y"]),
        alarm("neither"),
    )
    assert deleted(scene.delete("rs/x")) == ["Alarm/only-x", "ReplicaSet/x", "ScalingPolicy/grow-x"]
    assert scene.get("alarm/both").spec.alarm_actions == (Action("grow-y"),)


def test_a_namespace_is_made_by_use_and_deleted_with_all_in_it(scene):
    scene.apply(replica_set(2), replica_set(3, namespace="test"))
    assert scene.spread("namespace") == {"default": 2, "test": 3}
    scene.delete("ns/test")
    assert {r.namespace for r in scene.world.all(Resource)} == {"", "default"}


def test_a_command_about_a_resource_that_is_gone_says_so(scene):
    scene.apply(replica_set())
    old = scene.get("rs/web").ref
    scene.delete("rs/web")
    scene.apply(replica_set())
    assert scene.command(Delete, (old,)).failure == "gone"
    assert len(scene.pods) == 3


def test_a_file_removes_the_labels_that_it_once_gave_but_not_those_set_by_hand(scene):
    scene.apply(pod("p", {"kept": "1", "dropped": "1"}))
    scene.do(Label, scene.get("pod/p").ref, {"kept": "2", "mine": "1"})
    scene.apply(pod("p", {"kept": "1"}))
    assert scene.get("pod/p").labels == {"kept": "1", "mine": "1"}


def test_a_bad_label_is_refused(scene):
    scene.apply(replica_set())
    assert "not a label's value" in scene.refusal(Label, scene.get("rs/web").ref, {"a": "b c"})


def test_the_vault_forgets_a_deleted_secret_and_keeps_the_others(scene):
    vault, run = scene.backend.vault, scene.run
    references = {name: run(vault.put({"key": name.encode()})) for name in ("kept", "dropped")}
    scene.apply(*(document("Secret", n, SecretSpec(("key",), r)) for n, r in references.items()))
    scene.delete("secret/dropped", wait=1300)
    assert run(vault.get(references["kept"])) == {"key": b"kept"}
    with pytest.raises(KeyError):
        run(vault.get(references["dropped"]))
