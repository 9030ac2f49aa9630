import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support.storage import claim, writer
from tidelog.services.gateway.views.objects import as_object
from tidelog.shared.model.config.stack import Member, StackSpec
from tidelog.shared.model.events.claims import ClaimRemoved
from tidelog.shared.model.log.inputs import Apply, Cordon, Delete


@pytest.fixture
def scene(scene):
    for name in "bc":
        scene.add_host(name)
    return scene


def status(scene, name="pvc/data"):
    return as_object(scene.world, scene.get(name), scene.now)["status"]


def stored(scene):
    return {name for name, host in scene.hosts.items() if host.claims}


def test_a_claim_is_bound_to_the_host_of_its_first_pod(scene):
    scene.apply(claim())
    assert (status(scene)["phase"], stored(scene)) == ("Pending", set())
    scene.apply(d.pod("first", {}, node_name="b"), d.deployment(1, runs=writer(node_name="b")))
    assert (status(scene)["phase"], status(scene)["host"], stored(scene)) == ("Bound", "b", {"b"})
    assert scene.why(scene.get("pvc/data"))[:3] == ["ClaimProvisioned", "ClaimBound", "PodCreated"]


def test_all_pods_of_a_claim_share_its_host_and_run_together(scene):
    other = {"app": "other"}
    scene.apply(
        claim(),
        d.deployment(3, runs=writer()),
        d.replica_set(1, "other", writer(labels=other), other),
    )
    assert scene.spread() == {scene.get("pvc/data").host: 4}
    assert all(pod.ready for pod in scene.pods)


def test_read_write_once_pod_lets_one_pod_run_at_a_time(scene):
    scene.apply(claim(access_modes=("ReadWriteOncePod",)), d.replica_set(2, runs=writer()))
    [first] = [pod for pod in scene.pods if pod.ready]
    scene.delete(str(first.ref), wait=3)
    assert sum(pod.ready for pod in scene.pods) == 1


def test_a_pod_waits_for_a_claim_that_does_not_exist(scene):
    [warning] = scene.apply(d.deployment(1, runs=writer())).warnings
    assert "there is no PersistentVolumeClaim/data" in warning.message
    assert scene.pods[0].unplaced == "there is no PersistentVolumeClaim/data"
    scene.apply(claim())
    assert scene.pods[0].ready


def test_a_folder_and_a_docker_volume_do_not_stand_in_for_each_other(scene):
    scene.apply(claim(), d.deployment(1, runs=writer()))
    scene.apply(d.deployment(1, runs=writer(image="db:1")), wait=3)
    assert "which a container cannot mount" in scene.pods[0].unplaced


def test_a_claims_pod_stays_through_a_drain_and_waits_for_its_lost_host(scene):
    scene.apply(claim(), d.deployment(1, runs=writer()))
    [before] = scene.pods
    host = scene.get(f"host/{before.host}").ref
    [warning] = scene.do(Cordon, host, "drain").warnings
    assert warning.message.endswith("stays: its claim data is there")
    scene.do(Cordon, host, "uncordon")
    scene.kill(f"agent.{host.name}")
    scene.run_for(60)
    assert [pod.uid for pod in scene.pods] == [before.uid]
    scene.delete(str(before.ref))
    assert scene.pods[0].unplaced == f"its data is on {host.name}, which cannot take it (lost)"
    scene.start(f"agent.{host.name}")
    scene.run_for(5)
    assert [(pod.host, pod.ready) for pod in scene.pods] == [(host.name, True)]


def test_a_claim_on_a_deleted_host_is_lost_until_a_user_gives_it_up(scene):
    scene.apply(claim(), d.deployment(1, runs=writer()))
    host = scene.pods[0].host
    scene.kill(f"agent.{host}")
    scene.run_for(40)
    scene.delete(f"host/{host}", wait=5)
    assert status(scene)["phase"] == "Lost"
    assert "which was deleted" in scene.pods[0].unplaced
    scene.delete("pvc/data")
    assert [event.data_removed for event in scene.events(ClaimRemoved)] == [False]
    scene.apply(claim())
    assert scene.pods[0].ready


def test_a_claim_in_use_is_deleted_only_with_its_pods(scene):
    scene.apply(claim(), d.deployment(1, runs=writer()))
    assert "is in use by Pod/web-" in scene.refusal(Delete, (scene.get("pvc/data").ref,))
    scene.delete("pvc/data", force=True, wait=30)
    assert stored(scene)
    assert "is being deleted" in scene.refusal(Apply, (claim(),))
    scene.delete("deploy/web", wait=3)
    assert (scene.all("pvc"), stored(scene)) == ([], set())


def test_a_claim_can_be_deleted_together_with_its_workload(scene):
    scene.apply(claim(), d.deployment(1, runs=writer()))
    scene.delete("pvc/data", "deploy/web", wait=3)
    assert (scene.all("pvc"), stored(scene)) == ([], set())


def test_a_claim_is_still_in_use_if_the_delete_orphans_its_pods(scene):
    scene.apply(claim(), d.deployment(1, runs=writer()))
    both = (scene.get("pvc/data").ref, scene.get("deploy/web").ref)
    assert "First delete Deployment/web" in scene.refusal(Delete, both, orphan=True)


def test_nothing_else_deletes_a_claim(scene):
    def stack(*documents):
        members = tuple(Member(each.kind, each.name) for each in documents)
        return (*documents, d.document("Stack", "shop", StackSpec(resources=members)))

    app = d.deployment(1, runs=writer())
    scene.apply(*stack(claim(), app))
    before = scene.get("pvc/data")
    scene.apply(*stack(replace(app, spec=d.deployment(1).spec)), wait=3)
    scene.apply(*stack(claim(), app), wait=3)
    scene.delete("stack/shop", wait=3)
    assert "has PersistentVolumeClaim/data" in scene.refusal(Delete, (scene.get("ns/default").ref,))
    scene.delete("ns/default", force=True, wait=3)
    assert (scene.all("pvc"), stored(scene)) == ([before], {before.host})


def test_a_docker_volume_belongs_to_one_claim_for_good(scene):
    scene.apply(claim(volume_name="shop_data"), d.deployment(1, runs=writer(image="db:1")))
    assert "cannot change" in scene.refusal(Apply, (claim(volume_name="other"),))
    assert "has that volume" in scene.refusal(Apply, (claim("second", volume_name="shop_data"),))
    elsewhere = replace(claim(volume_name="shop_data"), namespace="staging")
    assert "in default has that volume" in scene.refusal(Apply, (elsewhere,))
