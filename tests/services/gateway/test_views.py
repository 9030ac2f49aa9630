import json

import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support import jobs
from tests.support.analysis import metric, template
from tests.support.ingress import backend, ingress, rule
from tests.support.manifests import read
from tests.support.stack_releases import config, deploy
from tests.support.storage import stateful_set
from tidelog.cli.terminal import aligned
from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.views.descriptions import as_page
from tidelog.services.gateway.views.kinds.pod import explanation, summary
from tidelog.services.gateway.views.kinds.table import VIEWS
from tidelog.services.gateway.views.objects import as_object
from tidelog.services.gateway.views.refresh_progress import refresh_progress
from tidelog.services.gateway.views.release_progress import ingress_addresses
from tidelog.services.gateway.views.selection import Selection, select
from tidelog.services.gateway.views.tables import as_row
from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import ROLLOUT_CONTROLLER
from tidelog.shared.manifests.kinds.table import BODIES
from tidelog.shared.model.alarms.metric_source import MetricSourceSpec, PromQuery
from tidelog.shared.model.common.formatting import age
from tidelog.shared.model.compute.pod import ContainerStatus, Exit, PodStatus, Waiting
from tidelog.shared.model.compute.pod_template import Container
from tidelog.shared.model.config.resources import ConfigMapSpec, SecretSpec
from tidelog.shared.model.config.stack import StackSpec
from tidelog.shared.model.config.token import TokenSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.log.inputs import Cordon
from tidelog.shared.model.network.ingress import IngressStatus
from tidelog.shared.model.network.service import ServicePort, ServiceSpec


def view(scene, name):
    return as_object(scene.world, scene.get(name), scene.now)


def row(scene, name):
    cells = as_row(scene.world, scene.get(name), scene.now)["cells"]
    return {title: cell for title, cell in cells.items() if title != "AGE"}


def page(scene, name):
    return "\n".join(aligned(as_page(scene.world, scene.get(name), scene.now), gap=2))


def picked(scene, *resources, **options):
    return [each.name for each in select(scene.world, Selection(resource=resources, **options))]


@pytest.mark.parametrize("kind", sorted(KINDS.keys() | VIEWS.keys()))
def test_every_kind_has_a_view(kind):
    assert kind in VIEWS, f"add {kind} to services/gateway/views/kinds/table.py"
    assert kind in KINDS, f"{kind} has a view, but is not in shared/model/kinds.py"
    assert VIEWS[kind].__abstractmethods__ == set()


def test_every_kind_has_an_object_a_row_and_a_page(scene):
    deploy(scene, [config(A="1")], wait=0)
    scene.apply(
        d.deployment(1),
        d.rollout(d.routed(), 1, name="staged"),
        d.launch_configuration(),
        d.launch_template(),
        d.machine_image(),
        stateful_set(1),
        d.auto_scaling_group(),
        d.policy("up", 1),
        d.hpa(),
        d.alarm(fires=["up"]),
        d.composite("both", "ALARM(high)"),
        d.schedule("daily", 1, recurrence="0 0 * * *"),
        d.settings(),
        ingress(rule("shop.example")),
        jobs.job(),
        jobs.cron_job("@daily"),
        d.document("Stack", "s", StackSpec()),
        Document("Token", "", "ci", TokenSpec("read", "", "")),
        template(metric()),
        template(metric(), cluster=True),
        d.document("ConfigMap", "c", ConfigMapSpec({"k": "a\nb"}, {"raw": b"\0"})),
        d.notification(),
        d.document("MetricSource", "m", MetricSourceSpec(PromQuery("http://p", "up"))),
        d.document("Secret", "s", SecretSpec(("k",), "where")),
        d.document("Service", "web", ServiceSpec(d.WEB, (ServicePort(80, node_port=30080),))),
        wait=630,
    )
    for kind in KINDS.keys() - {"AnalysisRun"}:  # Runs are shown in tests/analysis.
        name = f"{kind}/{scene.all(kind)[0].name}"
        assert page(scene, name).split()[:2] == ["Name:", scene.get(name).name]
        assert as_row(scene.world, scene.get(name), scene.now)["cells"]["AGE"] == "10m"
    for kind in [*BODIES, "Host"]:
        name = f"{kind}/{scene.all(kind)[0].name}"
        shown = json.loads(json.dumps(view(scene, name)))
        assert f"{shown['kind']}/{shown['metadata']['name']}" == name
        if kind not in {"Host", "Secret"}:
            assert read(shown).errors == [], "what get prints can be applied"


def test_a_spec_shows_the_live_size_and_not_the_files(scene):
    scene.apply(d.launch_configuration(), d.auto_scaling_group(), d.replica_set(1))
    scene.scale("asg/asg", 3, maximum=7)
    scene.scale("rs/web", 2)
    spec = view(scene, "asg/asg")["spec"]
    assert (spec["desiredCapacity"], spec["minSize"], spec["maxSize"]) == (3, 1, 7)
    assert view(scene, "rs/web")["spec"]["replicas"] == 2
    assert row(scene, "rs/web") == {"DESIRED": "2", "CURRENT": "2", "READY": "2"}


def test_an_applied_size_and_template_show_before_the_controller_has_acted(scene):
    scene.apply(d.deployment(2))
    scene.kill(ROLLOUT_CONTROLLER)
    scene.apply(d.deployment(4, "v2"))
    assert row(scene, "deploy/web") == {"READY": "2/4", "UP-TO-DATE": "0", "AVAILABLE": "2"}


def test_a_stuck_rollout_reads_as_in_kubectl(scene):
    scene.apply(d.deployment(3))
    scene.set_fate(lambda _: PodBehavior(gets_ready=False))
    scene.apply(d.deployment(3, "v2"))
    old, new = scene.all("rs")
    assert row(scene, "deploy/web") == {"READY": "3/3", "UP-TO-DATE": "1", "AVAILABLE": "3"}
    lines = page(scene, "deploy/web").splitlines()
    assert {
        "Annotations:            deployment.kubernetes.io/revision: 2",
        "Replicas:               3 desired | 1 updated | 4 total | 3 available | 1 unavailable",
        "RollingUpdateStrategy:  25% max unavailable, 25% max surge",
        "  Available      True    MinimumReplicasAvailable",
        f"OldReplicaSets:  {old.name} (3/3 replicas created)",
        f"NewReplicaSet:   {new.name} (1/1 replicas created)",
    } <= set(lines)
    metadata = view(scene, f"rs/{new.name}")["metadata"]
    assert metadata["annotations"] == {
        "deployment.kubernetes.io/desired-replicas": "3",
        "deployment.kubernetes.io/max-replicas": "4",
        "deployment.kubernetes.io/revision": "2",
    }
    assert metadata["ownerReferences"][0]["uid"] == scene.get("deploy/web").uid


def test_a_pod_is_available_only_after_min_ready_seconds(scene):
    scene.apply(d.deployment(1, min_ready_seconds=10))
    assert row(scene, "deploy/web") == {"READY": "1/1", "UP-TO-DATE": "1", "AVAILABLE": "0"}
    scene.run_for(10)
    assert row(scene, "deploy/web")["AVAILABLE"] == "1"


@pytest.mark.parametrize("image", ["", "nginx"])
def test_a_pods_ip_is_its_hosts_only_if_it_is_a_process(scene, image):
    scene.apply(d.pod("one", image=image))
    address = scene.get("host/a").spec.address
    status = view(scene, "pod/one")["status"]
    assert (status["hostIP"], status["hostIPs"]) == (address, [{"ip": address}])
    assert status.get("podIP") == (None if image else address)
    if image:
        pod = scene.get("pod/one")
        pod = replace(pod, status=replace(pod.status, own_ip="172.17.0.5"))
        assert as_object(scene.world, pod, scene.now)["status"]["podIP"] == "172.17.0.5"
    assert {"type": "InternalIP", "address": address} in view(scene, "host/a")["status"][
        "addresses"
    ]


def test_a_pod_on_a_lost_host_is_unknown_and_not_ready(scene):
    scene.apply(d.replica_set(1, runs=d.template(host_path=True)))
    name = f"pod/{scene.pods[0].name}"
    assert view(scene, name)["spec"]["nodeName"] == "a"
    scene.add_host("b")
    scene.kill("agent.a")
    scene.run_for(40)
    status = view(scene, name)["status"]
    assert (status["phase"], status["ready"]) == ("Unknown", False)
    assert row(scene, name) == {"READY": "0/1", "STATUS": "Unknown", "RESTARTS": "0"}
    assert row(scene, "rs/web")["READY"] == "0"
    assert row(scene, "host/a")["STATUS"] == "NotReady"


def test_a_stopping_pod_is_terminating(scene):
    scene.set_fate(lambda _: PodBehavior(stops_after=20))
    scene.apply(d.pod("p"))
    scene.delete("pod/p")
    assert row(scene, "pod/p")["STATUS"] == "Terminating"
    assert view(scene, "pod/p")["metadata"]["deletionTimestamp"] == "2027-01-15T08:00:31Z"


CRASHED, DONE = Exit("Error", 0, code=1), Exit("Completed", 0, code=0)
BACKING_OFF, PULLING = Waiting("CrashLoopBackOff"), Waiting("ImagePullBackOff")
INITIALIZED = ContainerStatus(last_exit=DONE)


@pytest.mark.parametrize(
    ("phase", "init", "app", "expected"),
    [
        ("Pending", None, {}, "ContainerCreating"),
        ("Pending", None, {"waiting": PULLING}, "ImagePullBackOff"),
        ("Running", None, {"running": True, "last_exit": CRASHED}, "Running"),
        ("Running", None, {"last_exit": CRASHED}, "Error"),
        ("Running", None, {"last_exit": CRASHED, "waiting": BACKING_OFF}, "CrashLoopBackOff"),
        ("Running", None, {"last_exit": Exit("OOMKilled", 0), "waiting": BACKING_OFF}, "OOMKilled"),
        (
            "Running",
            None,
            {"last_exit": Exit("StartError", 0), "waiting": BACKING_OFF},
            "StartError",
        ),
        ("Succeeded", None, {"last_exit": DONE}, "Completed"),
        ("Pending", ContainerStatus(running=True), {}, "Init:0/1"),
        ("Pending", ContainerStatus(waiting=BACKING_OFF), {}, "Init:CrashLoopBackOff"),
        ("Pending", INITIALIZED, {}, "PodInitializing"),
        ("Running", INITIALIZED, {"running": True}, "Running"),
    ],
)
def test_a_pods_status_gives_the_reason(scene, phase, init, app, expected):
    scene.apply(d.pod("p", init_containers=(Container("init", command=("x",)),) * bool(init)))
    containers = {"app": ContainerStatus(**app)} | ({"init": init} if init else {})
    pod = replace(scene.get("pod/p"), status=PodStatus(phase, containers=containers))
    assert summary(scene.world, pod) == expected


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (
            {"waiting": Waiting("ErrImagePull", "cannot pull x")},
            "container app is waiting: cannot pull x",
        ),
        ({"waiting": BACKING_OFF, "last_exit": CRASHED}, "app exited with status 1"),
        ({"running": True, "last_exit": CRASHED}, ""),
    ],
)
def test_a_pods_message_explains_its_status(scene, status, expected):
    scene.apply(d.pod("p"))
    pod = replace(
        scene.get("pod/p"), status=PodStatus(containers={"app": ContainerStatus(**status)})
    )
    assert explanation(scene.world, pod) == expected


def test_a_pending_pod_says_why(scene):
    scene.apply(d.pod("p", node_selector={"disk": "ssd"}))
    assert "no host can take it (1 not matching the nodeSelector)" in page(scene, "pod/p")
    waiting = replace(scene.get("pod/p"), unplaced="", owner=scene.get("pod/p").ref)
    assert "slow start" in str(as_page(scene.world, waiting, scene.now))


def test_a_group_says_what_holds_it_back(scene):
    scene.apply(d.launch_configuration(), d.auto_scaling_group(suspended=("Launch",)))
    reason = scene.get("asg/asg").blocked
    assert "Launch" in reason
    assert f"Held Back: {reason}" in " ".join(page(scene, "asg/asg").split())


def test_a_draining_host_lists_only_the_pods_that_will_move(scene):
    keeper = d.replica_set(1, "db", d.template(labels={"a": "b"}, host_path=True), {"a": "b"})
    scene.apply(d.pod("bare", {}), keeper, d.replica_set(1))
    [moving] = [pod.name for pod in scene.pods if pod.name.startswith("web")]
    scene.do(Cordon, scene.get("host/a").ref, "drain")
    assert view(scene, "host/a")["status"]["podsToMove"] == [f"default/{moving}"]
    scene.add_host("b")
    scene.run_for(5)
    assert view(scene, "host/a")["status"]["podsToMove"] == []


def test_resources_are_picked_by_name_label_and_namespace(scene):
    scene.apply(d.pod("b", {"tier": "x"}), d.pod("a", {}), d.replica_set(0, namespace="shop"))
    assert picked(scene, "po") == ["a", "b"]
    assert picked(scene, "pods/b", "Pod/a", "po/b") == ["b", "a"]
    assert picked(scene, "all", selector="tier in (x)") == ["b"]
    assert picked(scene, "rs") == []
    assert (
        picked(scene, "rs", all_namespaces=True) == picked(scene, "rs", namespace="shop") == ["web"]
    )
    assert picked(scene, "nodes", namespace="shop") == ["a"]


@pytest.mark.parametrize(
    ("resource", "words"),
    [
        ("pod/wokrer", 'pod "wokrer" not found in namespace default. Did you mean worker?'),
        ("rs/web", "There is one in another: add -n shop."),
        ("pod/api", "Did you mean replicaset/api?"),
        ("deploy/api", "Did you mean replicaset/api?"),
        ("pdos", "Did you mean pods?"),
        ("pod/", "lacks a name"),
    ],
)
def test_what_is_not_found_suggests_the_nearest(scene, resource, words):
    scene.apply(d.pod("worker", {"app": "worker"}), d.replica_set(0, name="api"))
    scene.apply(d.replica_set(0, namespace="shop"))
    with pytest.raises(ApiError) as error:
        picked(scene, resource)
    assert words in str(error.value)


def test_an_ambiguous_policy_is_refused_with_the_way_to_pick_one(scene):
    groups = (d.auto_scaling_group(name=name) for name in "xy")
    policies = (d.policy("up", 1, target=f"AutoScalingGroup/{name}") for name in "xy")
    scene.apply(d.launch_configuration(), *groups, *policies)
    with pytest.raises(
        ApiError, match="--target AutoScalingGroup/x or --target AutoScalingGroup/y"
    ):
        picked(scene, "policy/up")
    [policy] = select(scene.world, Selection(resource=("policy/up",), target="asg/y"))
    assert policy.spec.target.name == "y"


def test_ages_get_coarser_as_in_kubectl():
    seconds = (-3, 119, 120, 125, 600, 10_799, 11_100, 8 * 3600, 50 * 3600, 9 * 86400)
    assert " ".join(map(age, seconds)) == "0s 119s 2m 2m5s 10m 179m 3h5m 8h 2d2h 9d"


def test_thresholds_and_steps_are_shown_as_they_were_given(scene):
    steps = d.step_policy("steps", (0, 2_000_000, 1), (2_000_000, None, 2))
    scene.apply(d.launch_configuration(), d.auto_scaling_group(), steps, d.alarm(threshold=2**30))
    assert ">= 1073741824 for" in str(as_row(scene.world, scene.get("alarm/high"), scene.now))
    page = str(as_page(scene.world, scene.get("policy/steps"), scene.now))
    assert "+0 to +2000000 from the threshold" in page
    assert "+2000000 or more from the threshold" in page


def test_a_groups_outdated_pods_are_the_revision_before_with_all_that_they_run(scene):
    def switch_to(version, size):
        group = d.auto_scaling_group(size, launch_configuration=version)
        scene.apply(d.launch_configuration(version, version), group, wait=5)

    switch_to("v1", 1)
    switch_to("v2", 2)
    switch_to("v3", 2)
    progress = refresh_progress(GroupState(scene.world, scene.get("asg/asg"), scene.now))
    rows = [
        (r["revision"], r["role"], r["replicas"], len(r["runs"])) for r in progress["revisions"]
    ]
    assert rows == [(2, "new", 0, 1), (1, "old", 2, 2)]


def test_an_ingress_with_only_a_default_backend_has_an_address(scene):
    scene.apply(d.deployment(1), d.service(), ingress(defaultBackend=backend()), wait=3)
    web = scene.get("ingress/web")
    listening = replace(web, routers={"a": IngressStatus(address="127.0.0.1:8080")})
    [address] = ingress_addresses(scene.world, listening, scene.now)
    assert address["url"] == "http://127.0.0.1:8080/"
