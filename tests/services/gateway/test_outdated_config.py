"""What `get`, `describe` and `why` say of pods whose ConfigMap or Secret has changed."""

from tests.services.registry.test_pinning import FROM_SECRET, config, secret, workload
from tests.support import manifests
from tests.support.api import serving
from tidelog.cli.output.tables import Listing
from tidelog.services.gateway.views.descriptions import as_page
from tidelog.services.gateway.views.objects import as_object
from tidelog.services.gateway.views.tables import as_row
from tidelog.shared.model.log.inputs import Restart
from tidelog.shared.rules.pinning import pinned

RESTART = "To update, run `tidelog rollout restart deployment/web`"


def outdated(scene):
    return as_object(scene.world, scene.get("deploy/web"), scene.now)["status"].get("outdatedPods")


def names(pods):
    return sorted(pod.name for pod in pods)


def test_only_pods_that_started_before_the_change_are_outdated_until_they_restart(scene):
    scene.apply(config("a"), workload(replicas=2), wait=10)
    old = scene.pods
    assert outdated(scene) is None
    scene.apply(config("b"))
    scene.scale("deploy/web", 3, wait=10)
    assert outdated(scene) == names(old)
    scene.kill_pod(old[0])
    scene.run_for(10)
    assert outdated(scene) == [old[1].name]
    scene.do(Restart, scene.get("deploy/web").ref, wait=30)
    assert outdated(scene) is None


def test_a_secret_that_is_changed_back_leaves_no_pod_outdated(scene):
    scene.apply(secret(scene, "a"), workload(reads=FROM_SECRET), wait=10)
    scene.apply(secret(scene, "b"))
    assert outdated(scene) == names(scene.pods)
    scene.apply(secret(scene, "a"))
    assert outdated(scene) is None


def test_a_key_that_a_pod_does_not_read_leaves_it_up_to_date(scene):
    key = {"configMapKeyRef": {"name": "env", "key": "MODE"}}
    scene.apply(config("a"), workload(reads={"env": [{"name": "M", "valueFrom": key}]}), wait=10)
    for other in range(30):
        scene.apply(config("a", OTHER=str(other)))
    assert outdated(scene) is None
    scene.apply(config("b"))
    assert outdated(scene) == names(scene.pods)


def test_get_warns_once_for_all_of_a_workloads_pods(scene, capsys):
    scene.apply(config("a"), workload(replicas=2), wait=10)
    scene.apply(config("b"))
    rows = [as_row(scene.world, each, scene.now) for each in (scene.get("deploy/web"), *scene.pods)]
    Listing(None, namespaces=False, labels=False, headers=True).add(rows)
    [warning] = capsys.readouterr().err.splitlines()
    pods = " and ".join(names(scene.pods))
    assert warning.endswith(f"{pods} started before ConfigMap/env changed. {RESTART}.")


def test_a_pinned_workload_shows_its_pins_and_no_values(scene):
    scene.apply(config("hush"), pinned(workload()), wait=10)
    shown = as_object(scene.world, scene.get("deploy/web"), scene.now)
    assert shown["status"]["pinned"] == {"config": ["ConfigMap/env"], "images": {}}
    assert "hush" not in str(shown)
    assert ["Pinned:", "ConfigMap/env"] in as_page(scene.world, scene.pods[0], scene.now)


async def test_why_and_describe_name_the_pod_and_the_command():
    container = {"envFrom": [{"configMapRef": {"name": "env"}}]}
    web = manifests.workload("Deployment", {"container": container})
    async with serving() as api:
        await api.apply(manifests.resource("ConfigMap", "env", data={"MODE": "a"}), web)
        [pod] = await api.ready_pods(1)
        await api.apply(manifests.resource("ConfigMap", "env", data={"MODE": "b"}))
        message = f"{pod} started before ConfigMap/env changed. {RESTART}."
        for resource in ("deploy/web", f"pod/{pod}"):
            standing = (await api.get("why", resource=resource))["standing"]
            assert [f["message"] for f in standing if f["reason"] == "OutdatedConfig"] == [message]
            assert message in str(await api.items(resource, view="page"))
