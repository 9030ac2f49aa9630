import pytest
from msgspec.structs import replace

from tests.support import documents as d
from tests.support.jobs import cron_job
from tests.support.storage import claim, stateful_set, writer
from tidelog.shared.model.log.inputs import Scale
from tidelog.shared.model.workloads.group import Resize


def warnings(answer):
    return [each.message for each in answer.warnings if "at once" in each.message]


def scale(scene, app):
    return scene.do(Scale, scene.get(f"{app.kind}/{app.name}").ref, Resize(2))


def edit(scene, app):
    return scene.apply(replace(app, spec=replace(app.spec, size=Resize(2))))


def autoscale(scene, app):
    return scene.apply(d.hpa(target=f"{app.kind}/{app.name}"))


@pytest.mark.parametrize("grow", [scale, edit, autoscale])
@pytest.mark.parametrize(
    ("app", "mode", "warned"),
    [
        (d.deployment(1, runs=writer()), "ReadWriteOnce", True),
        (d.replica_set(1, runs=writer()), "ReadWriteOnce", True),
        (stateful_set(1, runs=writer()), "ReadWriteOnce", True),
        (stateful_set(1), "ReadWriteOnce", False),
        (d.deployment(3, runs=writer()), "ReadWriteOnce", False),
        (d.deployment(1, runs=writer()), "ReadWriteMany", False),
        (d.deployment(1, runs=writer()), "ReadWriteOncePod", False),
    ],
)
def test_scaling_out_a_lone_writer_gets_a_warning(scene, grow, app, mode, warned):
    scene.apply(claim(access_modes=(mode,)), app)
    assert len(warnings(grow(scene, app))) == warned


def on_path(version="v1", **options):
    return d.template(version, host_path=True, **options)


@pytest.mark.parametrize(
    ("old", "new", "warned"),
    [
        (writer(), writer(), True),
        (on_path(), on_path(), True),
        (writer(image="hub:5000/db:16"), writer(image="hub:5000/db:17"), True),
        (writer(image="hub:5000/db"), writer(image="hub:5000/backup"), False),
        (writer(), writer("another command"), False),
        (writer(), writer(claim_name="other"), False),
        (on_path(), on_path(node_name="b"), False),
    ],
)
def test_a_lone_writer_under_a_new_name_gets_a_warning(scene, old, new, warned):
    scene.apply(claim(), claim("other"), d.deployment(1, runs=old))
    found = warnings(scene.apply(replace(d.deployment(1, runs=new), name="renamed")))
    assert [each.endswith("delete Deployment/web") for each in found] == [True] * warned


def test_there_is_none_if_the_old_one_is_deleted_or_scaled_down(scene):
    scene.apply(claim(), d.deployment(1, runs=writer()))
    renamed = replace(d.deployment(1, runs=writer()), name="renamed")
    assert not warnings(scene.apply(d.deployment(0, runs=writer()), renamed))
    scene.delete("Deployment/renamed", wait=0)
    assert not warnings(scene.apply(replace(renamed, name="again")))


@pytest.mark.parametrize(("policy", "warned"), [("Allow", True), ("Forbid", False)])
def test_a_cron_job_whose_runs_may_overlap_on_a_claim_gets_a_warning(scene, policy, warned):
    mounts = [{"name": "data", "mountPath": "data"}]
    pod = {
        "containers": [{"name": "app", "command": ["app"], "volumeMounts": mounts}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }
    answer = scene.apply(claim(), cron_job(concurrencyPolicy=policy, job={"pod": pod}))
    assert len(warnings(answer)) == warned
