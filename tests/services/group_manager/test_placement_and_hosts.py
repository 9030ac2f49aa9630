import pytest
from msgspec.structs import replace

from tests.support.documents import (
    auto_scaling_group,
    deployment,
    launch_configuration,
    pod,
    replica_set,
    settings,
    template,
)
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.services.replay.virtual.harness import ROOMY_HOST
from tidelog.shared.config import GROUP_MANAGER
from tidelog.shared.model.events.hosts import HostLost
from tidelog.shared.model.log.inputs import Cordon, Delete, Label
from tidelog.shared.model.workloads.strategies import Recreate


@pytest.fixture
def scene(hostless):
    for name in "abc":
        hostless.add_host(name)
    return hostless


def cordon(scene, host, mode="cordon", **named):
    return scene.do(Cordon, scene.get(f"host/{host}").ref, mode, **named)


def running(scene):
    return sum(len(host.pods) for host in scene.hosts.values())


def test_a_group_is_spread_over_the_hosts(scene):
    scene.apply(pod("solo", {}), replica_set(6))
    assert sorted(scene.spread().values()) == [2, 2, 3]


def test_an_apply_warns_of_a_node_that_no_host_is(scene):
    def warned(name, **asked):
        return [warning.field for warning in scene.apply(pod(name, **asked)).warnings]

    assert warned("p", node_name="ip-10-0-0-1") == ["spec.nodeName"]
    assert warned("q", node_selector={"pool": "web"}) == ["spec.nodeSelector"]
    assert warned("r", node_name="a", node_selector={"kubernetes.io/hostname": "a"}) == []


def test_a_pod_waits_for_a_host_that_matches_and_says_why(scene):
    cordon(scene, "a")
    scene.apply(pod("picky", node_selector={"disk": "ssd"}))
    assert scene.get("pod/picky").unplaced == (
        "no host can take it (1 cordoned, 2 not matching the nodeSelector)"
    )
    scene.do(Label, scene.get("host/c").ref, {"disk": "ssd"})
    assert scene.spread() == {"c": 1}


def test_requests_are_respected_and_freed_room_is_used(hostless):
    hostless.add_host("small", replace(ROOMY_HOST, cpus=2))
    hostless.apply(pod("hog", {}, requests={"cpu": "1"}))
    hostless.apply(replica_set(3, runs=template(requests={"cpu": "500m"})))
    assert hostless.spread("unplaced") == {
        "": 3,
        "no host can take it (1 with too little CPU left)": 1,
    }
    hostless.delete("pod/hog")
    assert hostless.spread() == {"small": 3}


def test_a_pod_with_an_image_goes_only_where_docker_is(hostless):
    hostless.add_host("x", replace(ROOMY_HOST, drivers=("process",)))
    hostless.apply(pod("p", image="app:1"))
    assert hostless.get("pod/p").unplaced == "no host can take it (1 without Docker)"


def test_a_host_without_docker_says_how_to_get_it(hostless):
    hostless.add_host("x", replace(ROOMY_HOST, drivers=("process",), docker_advice="add a file"))
    hostless.apply(pod("p", image="app:1"))
    assert hostless.get("pod/p").unplaced == "no host can take it (1 without Docker: add a file)"


def test_a_silent_hosts_pods_are_replaced_and_stopped_when_it_returns(scene):
    scene.apply(replica_set(6))
    scene.kill("agent.a")
    scene.run_for(28)
    assert scene.spread() == {"a": 2, "b": 2, "c": 2}
    scene.run_for(5)
    assert (scene.spread(), running(scene)) == ({"b": 3, "c": 3}, 8)
    assert scene.why(scene.pods[-1]) == ["PodCreated", "PodStopRequested", "HostLost", "host a"]
    scene.start("agent.a")
    scene.run_for(3)
    assert (scene.get("host/a").lost, len(scene.pods), running(scene)) == (False, 6, 6)


def test_the_timeout_is_a_setting(scene):
    scene.apply(settings(host_timeout=5))
    scene.kill("agent.a")
    scene.run_for(7)
    assert scene.get("host/a").lost


def test_time_that_the_control_plane_was_away_counts_against_no_host(scene):
    scene.kill(GROUP_MANAGER)
    scene.kill("agent.a")
    scene.run_for(600)
    scene.start(GROUP_MANAGER)
    scene.run_for(25)
    scene.start("agent.a")
    scene.run_for(60)
    assert scene.events(HostLost) == []


def test_when_most_hosts_go_silent_at_once_the_wait_is_ten_times_as_long(scene):
    scene.apply(replica_set(3))
    scene.kill("agent.a")
    scene.kill("agent.b")
    scene.run_for(290)
    assert scene.events(HostLost) == []
    scene.run_for(15)
    assert scene.spread() == {"c": 3}


@pytest.mark.parametrize(("silent", "outage"), [("ab", 100), ("abc", 1000)])
def test_hosts_that_went_silent_together_need_not_return_in_the_same_second(scene, silent, outage):
    scene.apply(replica_set(3))
    before = scene.pods
    for name in silent:
        scene.kill(f"agent.{name}")
    scene.run_for(outage)
    for name in silent:
        scene.start(f"agent.{name}")
        scene.run_for(10)
    assert (scene.events(HostLost), scene.pods) == ([], before)


def test_one_that_does_not_return_with_the_others_is_lost_a_timeout_later(scene):
    scene.kill("agent.a")
    scene.kill("agent.b")
    scene.run_for(100)
    scene.start("agent.a")
    scene.run_for(25)
    assert not scene.get("host/b").lost
    scene.run_for(10)
    assert scene.get("host/b").lost


def test_when_every_host_is_silent_nothing_is_replaced(scene):
    scene.apply(replica_set(3))
    for name in "abc":
        scene.kill(f"agent.{name}")
    position = scene.world.position
    scene.run_for(1000)
    assert scene.world.position == position


def test_a_cordoned_host_keeps_its_pods_and_takes_no_more(scene):
    scene.apply(replica_set(3))
    cordon(scene, "a")
    scene.scale("rs/web", 7)
    assert scene.spread() == {"a": 1, "b": 3, "c": 3}
    cordon(scene, "a", "uncordon")
    scene.scale("rs/web", 9)
    assert scene.spread()["a"] == 3


def test_a_drain_launches_each_replacement_before_it_stops_a_pod(scene):
    scene.apply(deployment(6))
    scene.set_fate(lambda _: PodBehavior(starts_after=2))
    cordon(scene, "a", "drain", wait=0)
    for _ in range(12):
        assert sum(pod.ready for pod in scene.pods) >= 6
        scene.run_for(0.5)
    assert scene.spread() == {"b": 3, "c": 3}


def test_a_drain_that_waits_for_room_goes_on_when_there_is_some(hostless):
    for name in "ab":
        hostless.add_host(name, replace(ROOMY_HOST, cpus=1))
    hostless.apply(pod("hog", {}, requests={"cpu": "1"}, node_name="b"))
    hostless.apply(replica_set(1, runs=template(requests={"cpu": "1"})))
    cordon(hostless, "a", "drain")
    hostless.delete("pod/hog", wait=5)
    assert hostless.spread() == {"b": 1}


def test_so_does_a_balancing_of_zones(hostless):
    for name in "ab":
        hostless.add_host(name, replace(ROOMY_HOST, cpus=2, zone=name))
    hostless.apply(pod("hog", {}, requests={"cpu": "2"}, node_name="b"))
    hostless.apply(
        launch_configuration(requests={"cpu": "1"}), auto_scaling_group(2, zones=("a", "b")), wait=5
    )
    hostless.delete("pod/hog", wait=5)
    assert hostless.spread() == {"a": 1, "b": 1}


def test_a_drain_names_the_pods_that_stay(scene):
    scene.apply(
        pod("solo", {}, node_name="a"),
        replica_set(1, "data", template(host_path=True, node_name="a")),
        replica_set(1, "picky", template(node_name="a")),
    )
    warnings = [
        warning.message.split(" ", 1)[1] for warning in cordon(scene, "a", "drain").warnings
    ]
    assert warnings == [
        "stays: it writes to a hostPath there",
        "stays until another host can take it",
        "stays: no group would replace it. Delete it to stop it",
    ]
    assert scene.spread() == {"a": 3}


def test_a_pod_that_writes_to_its_host_is_replaced_only_there(scene):
    scene.apply(replica_set(3, runs=template(host_path=True)))
    scene.scale("rs/web", 1)
    [pinned_host] = scene.spread()
    cordon(scene, pinned_host)
    scene.delete(str(scene.pods[0].ref))
    assert (
        scene.pods[0].unplaced == f"its data is on {pinned_host}, which cannot take it (cordoned)"
    )
    cordon(scene, pinned_host, "uncordon")
    assert scene.spread() == {pinned_host: 1}


@pytest.mark.parametrize(
    ("first", "name", "heirs"),
    [
        (replica_set, "rs/web", [replica_set]),
        (deployment, "deploy/web", []),
        (deployment, "deploy/web", [deployment]),
    ],
)
def test_such_a_pod_keeps_its_host_when_it_changes_hands(scene, first, name, heirs):
    runs = template(host_path=True)
    scene.apply(first(1, runs=runs))
    [before] = scene.pods
    scene.delete(name, orphan=True)
    for heir in heirs:
        scene.apply(heir(1, runs=runs))
    scene.apply(pod("crowd", {}, node_name=before.host))
    scene.delete(str(before.ref), wait=5)
    assert scene.spread() == {before.host: 2}


def test_such_a_pod_waits_for_a_lost_host(scene):
    scene.apply(replica_set(1, runs=template(host_path=True)))
    [before] = scene.pods
    scene.kill(f"agent.{before.host}")
    scene.run_for(100)
    assert scene.get(f"host/{before.host}").lost
    assert scene.pods == [before]


@pytest.mark.parametrize("strategy", [{}, {"strategy": Recreate()}])
def test_such_a_pod_keeps_its_host_through_a_rollout(scene, strategy):
    scene.apply(deployment(3, runs=template(host_path=True), **strategy))
    scene.scale("deploy/web", 1)
    [pinned_host] = scene.spread()
    scene.apply(pod("crowd", {}, node_name=pinned_host))
    scene.apply(deployment(1, runs=template("v2", host_path=True), **strategy), wait=5)
    assert (scene.spread(), scene.sets) == ({pinned_host: 2}, {"v1": 0, "v2": 1})


def test_deleting_a_lost_host_gives_up_its_data(scene):
    scene.apply(replica_set(1, runs=template(host_path=True)))
    [pinned_host] = scene.spread()
    assert "is not lost" in scene.refusal(Delete, (scene.get(f"host/{pinned_host}").ref,))
    scene.kill(f"agent.{pinned_host}")
    scene.run_for(40)
    scene.delete(f"host/{pinned_host}")
    assert [pod.ready and pod.host != pinned_host for pod in scene.all("pods")] == [True]
