"""Pinned revisions, from manifests, on the real services in virtual time."""

import pytest
from msgspec.structs import replace

from tests.support import jobs, manifests
from tests.support.documents import document
from tests.support.rollouts import phase, tell
from tidelog.services.registry.service import SWEEP_SECONDS
from tidelog.shared.model.compute.pins import PIN, Pins
from tidelog.shared.model.config.resources import ConfigMapSpec, SecretSpec
from tidelog.shared.model.log.inputs import Abort, Apply, Label, Promote, Undo
from tidelog.shared.model.workloads.cron_job import FROM_CRON_JOB
from tidelog.shared.rules.pinning import pinned, pinned_images_in_use, with_pins

FROM_MAP = {"envFrom": [{"configMapRef": {"name": "env"}}]}
FROM_SECRET = {"envFrom": [{"secretRef": {"name": "env"}}]}
CANARY = {"canary": {"steps": [{"setWeight": 25}, {"pause": {}}]}}


def workload(kind="Deployment", reads=FROM_MAP, volumes=(), **spec):
    container = {"image": None, "command": ["app", "v1"], **reads}
    pod = {"container": container, "volumes": list(volumes)}
    return manifests.document(manifests.workload(kind, pod, **{"replicas": 4} | spec))


def job_pod():
    return {"containers": [{"name": "app", "command": ["work"], **FROM_MAP}]}


def config(mode, **others):
    return document("ConfigMap", "env", ConfigMapSpec({"MODE": mode, **others}))


def secret(scene, mode):
    reference = scene.run(scene.backend.vault.put({"MODE": mode.encode()}))
    return document("Secret", "env", SecretSpec(("MODE",), reference))


def modes(scene):
    return sorted(pod.template.pins.config[0].data["MODE"] for pod in scene.pods)


def results(answer):
    return {str(each.resource): each.verb for each in answer.results}


@pytest.mark.parametrize("kind", ["Deployment", "Rollout", "StatefulSet"])
def test_a_changed_value_is_a_new_revision_and_undo_restores_the_old_one(scene, kind):
    web = pinned(workload(kind, **{"strategy": {"canary": {}}} if kind == "Rollout" else {}))
    scene.apply(config("a"), web, wait=30)
    scene.apply(config("b"), web, wait=60)
    assert modes(scene) == ["b"] * 4
    scene.do(Undo, scene.get(f"{kind}/web").ref, wait=60)
    assert modes(scene) == ["a"] * 4


def test_applying_the_same_values_changes_nothing(scene):
    documents = secret(scene, "a"), pinned(workload(reads=FROM_SECRET))
    scene.apply(*documents, wait=30)
    position = scene.world.position
    assert set(results(scene.apply(*documents)).values()) == {"unchanged"}
    assert scene.world.position == position


def test_a_value_applied_alone_goes_through_the_canary_and_an_abort_takes_it_back(scene):
    scene.apply(config("a"), pinned(workload("Rollout", strategy=CANARY)), wait=30)
    answer = scene.apply(config("b"), wait=30)
    assert answer.results[-1].note == "it is pinned, and ConfigMap/env changed"
    assert (phase(scene), modes(scene)) == ("Paused", ["a", "a", "a", "b"])
    scene.delete(*(str(pod.ref) for pod in scene.pods), wait=30)
    assert modes(scene) == ["a", "a", "a", "b"]
    tell(scene, Abort, wait=30)
    assert results(scene.apply(config("b"))) == {"ConfigMap/env": "unchanged"}
    scene.scale("ro/web", 6, wait=30)
    assert modes(scene) == ["a"] * 6


def test_a_rollout_gets_the_pins_of_the_deployment_that_it_refers_to(scene):
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"workloadRef": reference, "replicas": 4, "strategy": CANARY}
    rollout = manifests.document(manifests.resource("Rollout", spec=spec))
    scene.apply(config("a"), pinned(workload(replicas=0)), rollout, wait=30)
    scene.apply(config("b"), wait=30)
    assert modes(scene) == ["a", "a", "a", "b"]
    tell(scene, Promote, wait=30)
    scene.apply(config("c"), rollout, wait=30)
    assert modes(scene) == ["b", "b", "b", "c"]


def test_a_workload_that_does_not_ask_is_not_pinned(scene):
    scene.apply(config("a"), workload(), wait=30)
    pods = scene.pods
    assert results(scene.apply(config("b"), wait=30)) == {"ConfigMap/env": "configured"}
    assert scene.pods == pods
    assert scene.get("deploy/web").spec.template == workload().spec.template


def test_an_annotation_set_by_hand_pins_from_the_next_apply(scene):
    scene.apply(config("a"), workload(), wait=30)
    answer = scene.do(Label, scene.get("deploy/web").ref, annotations={PIN: "true"})
    assert answer.results[0].note == "it takes effect when its file is next applied"
    scene.apply(workload(), wait=60)
    assert modes(scene) == ["a"] * 4


def test_only_true_and_false_are_values_of_the_annotation():
    manifest = manifests.workload("Deployment")
    manifest["metadata"]["annotations"] = {PIN: "yes please"}
    assert '"true" or "false"' in manifests.error(manifest)


def test_a_manifest_cannot_give_pins():
    manifest = manifests.workload("Deployment")
    manifest["spec"]["template"]["pins"] = {"images": {"nginx": "sha256:0"}}
    assert "pins: unknown field" in manifests.error(manifest)


def test_a_key_that_it_does_not_read_is_no_part_of_its_revision(scene):
    key = {"configMapKeyRef": {"name": "env", "key": "MODE"}}
    web = pinned(workload(reads={"env": [{"name": "MODE", "valueFrom": key}]}))
    scene.apply(config("a", OTHER="1"), web)
    assert results(scene.apply(config("a", OTHER="2"), web))["Deployment/web"] == "unchanged"
    assert results(scene.apply(config("b", OTHER="2"), web))["Deployment/web"] == "configured"


def test_values_that_do_not_exist_cannot_be_pinned_unless_they_are_optional(scene):
    assert "there is no ConfigMap/env" in scene.refusal(Apply, (pinned(workload()),))
    volume = {"name": "env", "configMap": {"name": "env", "optional": True}}
    mounts = {"volumeMounts": [{"name": "env", "mountPath": "env"}]}
    scene.apply(pinned(workload(reads=mounts, volumes=[volume])), wait=30)
    scene.apply(config("a"), wait=60)
    assert modes(scene) == ["a"] * 4


def test_a_job_keeps_what_it_was_created_with(scene):
    job = pinned(jobs.job(pod=job_pod()))
    scene.apply(config("a"), job)
    assert results(scene.apply(config("b"), job))["Job/work"] == "unchanged"
    assert modes(scene) == ["a"]


def test_a_cron_jobs_next_run_has_the_new_values(scene):
    scene.apply(config("a"), pinned(jobs.cron_job(job={"pod": job_pod()})), wait=65)
    scene.apply(config("b"), wait=60)
    assert modes(scene) == ["a", "b"]


def test_a_job_that_is_created_from_a_cron_job_has_its_pins(scene):
    scene.apply(config("a"), pinned(jobs.cron_job(job={"pod": job_pod()}, suspend=True)))
    scene.apply(replace(jobs.job(pod=job_pod()), annotations={FROM_CRON_JOB: "tick"}))
    assert modes(scene) == ["a"]


def test_a_secrets_values_are_kept_for_as_long_as_a_revision_needs_them(scene):
    web, versions = pinned(workload(reads=FROM_SECRET, revisionHistoryLimit=1)), {}

    def kept():
        scene.run_for(2 * SWEEP_SECONDS + 1)
        entries = scene.backend.vault._entries  # noqa: SLF001
        return [mode for mode, each in versions.items() if each.spec.reference in entries]

    for mode in "abc":
        versions[mode] = secret(scene, mode)
        scene.apply(versions[mode], web, wait=60)
    assert kept() == ["b", "c"]
    scene.delete("deploy/web")
    assert kept() == ["c"]


def test_an_image_is_in_use_until_its_last_revision_goes(scene):
    web = pinned(manifests.document(manifests.workload("Deployment", revisionHistoryLimit=1)))
    for image in ("sha256:a", "sha256:b", "sha256:c"):
        pins = Pins(images={"nginx": image})
        scene.apply(replace(web, spec=with_pins(web.spec, pins)), wait=60)
    assert pinned_images_in_use(scene.world) == {"sha256:b", "sha256:c"}
