import pytest

from tests.support import documents as d
from tests.support.storage import stateful_set
from tidelog.services.gateway.views.kinds.stateful_set import StatefulSetView
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.events.groups import PodCreated, PodStopRequested
from tidelog.shared.model.log.inputs import Apply, Cordon, Label, Restart, Undo
from tidelog.shared.model.scaling.metric_targets import MetricTarget
from tidelog.shared.model.workloads.deployment import CHANGE_CAUSE

POLICIES = pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])


@pytest.fixture
def scene(scene):
    for name in "bc":
        scene.add_host(name)
    scene.set_fate(behavior)
    return scene


def behavior(pod):
    version = d.version_of(pod)
    return PodBehavior(1, gets_ready=version != "unready", crashes=version == "crashing")


def versions(scene):
    """Of the ready pods, by ordinal."""
    return [d.version_of(pod) for pod in sorted(scene.pods, key=lambda p: p.name) if pod.ready]


def names(scene, kind):
    return [event.resource.name for event in scene.events(kind)]


def progress(scene):
    return StatefulSetView(scene.world, scene.get("sts/db"), scene.now).progress()


def test_pods_start_in_order_each_with_its_name_and_claim(scene):
    scene.apply(stateful_set(3), wait=1.5)
    assert [(pod.name, pod.ready) for pod in scene.pods] == [("db-0", True), ("db-1", False)]
    scene.run_for(3)
    pod = scene.get("pod/db-2")
    assert (pod.template.spec.hostname, pod.template.spec.subdomain) == ("db-2", "db")
    assert pod.template.spec.claim_names == ["data-db-2"]
    assert pod.labels["statefulset.kubernetes.io/pod-name"] == "db-2"
    assert sorted(claim.host for claim in scene.all("pvc")) == ["a", "b", "c"]
    assert scene.why(pod) == ["StatefulPodCreated", "Created", "user"]


def test_parallel_pods_wait_for_none(scene):
    scene.apply(stateful_set(3, "unready", pod_management_policy="Parallel", first_ordinal=5))
    assert names(scene, PodCreated) == ["db-5", "db-6", "db-7"]


def test_an_ordered_set_says_which_pod_holds_it_back(scene):
    scene.apply(stateful_set(3, "crashing"), wait=5)
    assert scene.get("sts/db").blocked == "its pods start in order, and Pod/db-0 is not ready"


def test_pods_stop_from_the_top_and_come_back_to_their_claims(scene):
    scene.apply(stateful_set(3), wait=5)
    hosts, claims = {pod.name: pod.host for pod in scene.pods}, scene.all("pvc")
    scene.scale("sts/db", 0)
    assert names(scene, PodStopRequested) == ["db-2", "db-1", "db-0"]
    first, second, _ = scene.times(PodStopRequested)
    assert second > first
    scene.delete("sts/db")
    scene.apply(d.pod("crowd", {}, node_name=hosts["db-0"]), stateful_set(3), wait=5)
    assert {pod.name: pod.host for pod in scene.pods if pod.owner} == hosts
    assert scene.all("pvc") == claims


@POLICIES
def test_an_update_goes_from_the_top_one_pod_at_a_time(scene, policy):
    spec = {"pod_management_policy": policy, "min_ready_seconds": 2}
    scene.apply(stateful_set(3, **spec), wait=10)
    scene.apply(stateful_set(3, "v2", **spec), wait=12)
    assert names(scene, PodStopRequested) == ["db-2", "db-1", "db-0"]
    first, second, third = scene.times(PodStopRequested)
    assert min(second - first, third - second) >= 3
    assert (versions(scene), progress(scene)["phase"]) == (["v2"] * 3, "Healthy")


def test_a_partition_keeps_the_old_revision_even_for_a_deleted_pod(scene):
    scene.apply(stateful_set(3), wait=5)
    scene.apply(stateful_set(3, "v2", partition=2), wait=5)
    scene.delete("pod/db-0", wait=3)
    assert (versions(scene), progress(scene)["phase"]) == (["v1", "v1", "v2"], "Healthy")
    scene.apply(stateful_set(3, "v2"), wait=5)
    assert versions(scene) == ["v2"] * 3


def test_on_delete_updates_only_the_pods_that_are_deleted(scene):
    scene.apply(stateful_set(2, update_strategy="OnDelete"), wait=5)
    scene.apply(stateful_set(2, "v2", update_strategy="OnDelete"), wait=5)
    scene.delete("pod/db-0", wait=3)
    assert (versions(scene), progress(scene)["phase"]) == (["v2", "v1"], "Paused")


@POLICIES
@pytest.mark.parametrize("broken", ["unready", "crashing"])
def test_a_bad_update_stops_at_one_pod_and_can_be_undone(scene, policy, broken):
    scene.apply(stateful_set(3, pod_management_policy=policy), wait=5)
    scene.apply(stateful_set(3, broken, pod_management_policy=policy), wait=30)
    assert versions(scene) == ["v1", "v1"]
    assert "waiting for Pod/db-2" in progress(scene)["message"]
    scene.set_ready(scene.get("pod/db-0"), ready=False)
    scene.run_for(5)
    scene.do(Undo, scene.get("sts/db").ref)
    scene.set_ready(scene.get("pod/db-0"))
    scene.run_for(3)
    assert (versions(scene), names(scene, PodStopRequested)) == (["v1"] * 3, ["db-2", "db-2"])


@POLICIES
def test_a_set_that_never_worked_is_mended_by_a_new_template(scene, policy):
    scene.apply(stateful_set(3, "crashing", pod_management_policy=policy), wait=5)
    scene.apply(stateful_set(3, pod_management_policy=policy), wait=6)
    assert versions(scene) == ["v1"] * 3


@POLICIES
def test_so_is_one_whose_pods_all_broke_later(scene, policy):
    scene.apply(stateful_set(3, pod_management_policy=policy), wait=5)
    scene.set_ready(*scene.pods, ready=False)
    scene.apply(stateful_set(3, "v2", pod_management_policy=policy), wait=6)
    assert versions(scene) == ["v2"] * 3


def test_history_keeps_change_causes_up_to_its_limit(scene):
    for version in ("v1", "v2", "v3"):
        scene.apply(stateful_set(1, version, revision_history_limit=1), wait=3)
        scene.do(Label, scene.get("sts/db").ref, {}, {CHANGE_CAUSE: version})
    ref = scene.get("sts/db").ref
    assert "has no revision 1" in scene.refusal(Undo, ref, 1)
    scene.do(Undo, ref, wait=3)
    history = [(each["revision"], each["changeCause"]) for each in progress(scene)["revisions"]]
    assert (history, versions(scene)) == ([(4, "v2"), (3, "v3")], ["v2"])


def test_a_restart_replaces_each_pod_once_even_if_the_file_is_applied_again(scene):
    scene.apply(stateful_set(2), wait=5)
    scene.do(Restart, scene.get("sts/db").ref, wait=5)
    scene.apply(stateful_set(2), wait=5)
    assert names(scene, PodStopRequested) == ["db-1", "db-0"]


def test_a_pod_on_a_lost_host_is_not_replaced_until_it_is_known_to_have_ended(scene):
    scene.apply(stateful_set(1, runs=d.template()), wait=3)
    [before] = scene.pods
    scene.kill(f"agent.{before.host}")
    scene.run_for(60)
    scene.delete("pod/db-0", wait=60)
    assert [pod.uid for pod in scene.all("pods")] == [before.uid]
    assert "may still be running" in scene.get("sts/db").blocked
    scene.delete("pod/db-0", force=True, wait=3)
    assert versions(scene) == ["v1"]


def test_a_drain_moves_a_pod_that_has_no_data(scene):
    scene.apply(stateful_set(3, runs=d.template()), wait=5)
    scene.do(Cordon, scene.get("host/a").ref, "drain", wait=5)
    assert ("a" in scene.spread(), len(versions(scene))) == (False, 3)


def test_orphaned_pods_are_adopted_with_no_restart(scene):
    scene.apply(stateful_set(2), wait=5)
    scene.delete("sts/db", orphan=True)
    scene.apply(stateful_set(2), wait=5)
    assert (names(scene, PodStopRequested), progress(scene)["phase"]) == ([], "Healthy")


def test_a_strangers_pod_with_its_name_holds_it_back(scene):
    scene.apply(d.pod("db-0", {}), stateful_set(1))
    assert scene.get("sts/db").blocked == "Pod/db-0 exists, and is not one of its pods"
    scene.delete("pod/db-0", wait=3)
    assert versions(scene) == ["v1"]


def test_a_pod_that_is_deleted_with_its_claim_gets_an_empty_one(scene):
    scene.apply(stateful_set(1), wait=3)
    before = scene.get("pvc/data-db-0")
    scene.delete("pvc/data-db-0", "pod/db-0", wait=5)
    assert (versions(scene), scene.get("pvc/data-db-0").uid != before.uid) == (["v1"], True)


def test_its_pods_identity_cannot_change(scene):
    scene.apply(stateful_set(1))
    assert "spec.serviceName" in scene.refusal(Apply, (stateful_set(1, service_name="other"),))
    assert "keeps its claims" in scene.refusal(Apply, (stateful_set(1, runs=d.template()),))


def test_an_autoscaler_scales_it(scene):
    queue = MetricTarget("External", "load", "AverageValue", 10)
    scene.apply(stateful_set(1), d.hpa(queue, target="StatefulSet/db"), wait=3)
    scene.load(30, 40)
    assert versions(scene) == ["v1"] * 3
