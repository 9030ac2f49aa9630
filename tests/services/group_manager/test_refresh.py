import pytest
from msgspec.structs import replace

from tests.support.documents import (
    alarm,
    auto_scaling_group,
    launch_configuration,
    launch_template,
    version_of,
)
from tidelog.services.gateway.views.refresh_progress import phase
from tidelog.services.group_manager import refresh_state
from tidelog.services.group_manager.group_state import GroupState
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.volumes import HostPath, Volume, VolumeMount
from tidelog.shared.model.events.refreshes import RefreshStarted
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log.inputs import (
    Apply,
    CancelRefresh,
    Delete,
    Protect,
    SetAlarmState,
    StartRefresh,
)
from tidelog.shared.model.workloads.refresh import RefreshPreferences, UpdatePolicy
from tidelog.shared.model.world import World

V2 = LaunchTemplateRef("lt", "2")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    """A refresh is stuck after a minute, in place of an hour."""
    monkeypatch.setattr(refresh_state, "STUCK_SECONDS", 60)


def group(size, version="1", **spec):
    wanted = LaunchTemplateRef("lt", version)
    return auto_scaling_group(
        size, 0, 50, launch_configuration=None, launch_template=wanted, **spec
    )


def running(scene, size, version="1", **spec):
    """A group of v1, whose launch template also has v2."""
    scene.apply(launch_template("v1"), group(size, version, **spec), wait=10)
    scene.apply(launch_template("v2"), wait=0)
    return len(scene.entries)


def start(scene, to=V2, wait=0.1, **preferences):
    ref = scene.get("asg/asg").ref
    scene.do(StartRefresh, ref, RefreshPreferences(**preferences), to, wait=wait)


def latest(scene):
    return scene.get("asg/asg").refreshes[-1]


def versions(scene):
    return [version_of(pod) for pod in scene.pods]


def status(scene):
    return phase(GroupState(scene.world, scene.get("asg/asg"), scene.now))


def extremes(scene, since):
    """The fewest ready pods, and the most pods, after any commit."""
    world, ready, total = World(), [], []
    for entry in scene.entries:
        fold(world, entry)
        if entry.position >= since:
            active = [pod for pod in world.all(Pod) if pod.active]
            ready.append(sum(pod.ready for pod in active))
            total.append(len(active))
    return min(ready), max(total)


def v2_behaves(scene, **behavior):
    scene.set_fate(lambda pod: PodBehavior(**behavior if version_of(pod) == "v2" else {}))


@pytest.mark.parametrize(
    ("size", "least", "most", "seen"),
    [
        (10, 90, 100, (9, 10)),
        (10, 50, 100, (5, 10)),
        (10, 100, 130, (10, 13)),
        (10, 75, 125, (8, 12)),
        (4, 0, 100, (0, 4)),
        (3, 90, 100, (3, 4)),
        (1, 90, 100, (1, 2)),
    ],
)
def test_a_refresh_uses_the_room_between_its_percentages_and_no_more(
    scene, size, least, most, seen
):
    since = running(scene, size)
    start(scene, min_healthy_percentage=least, max_healthy_percentage=most, wait=90)
    assert (latest(scene).status, versions(scene)) == ("Successful", ["v2"] * size)
    assert extremes(scene, since) == seen


def test_the_desired_configuration_is_launched_at_once_and_saved_only_on_success(scene):
    running(scene, 2)
    start(scene, instance_warmup=60)
    scene.scale("asg/asg", 3, wait=30)
    assert versions(scene) == ["v1", "v1", "v2", "v2"]
    assert scene.get("asg/asg").spec.launch_template.version == "1"
    assert "Cancel that first" in scene.refusal(Apply, (group(3, "$Latest"),))
    scene.run_for(120)
    assert scene.get("asg/asg").spec.launch_template == V2
    assert scene.why(scene.get("asg/asg")) == ["Updated", "RefreshEnded", "RefreshStarted", "user"]
    scene.apply(group(4), wait=5)
    assert versions(scene) == ["v2", "v2", "v2", "v1"]


@pytest.mark.parametrize(("skip", "kept"), [(True, 1), (False, 0)])
def test_skip_matching_keeps_the_pods_that_are_up_to_date(scene, skip, kept):
    running(scene, 1, "$Latest")
    scene.scale("asg/asg", 2, wait=5)
    before = {pod.uid for pod in scene.pods}
    start(scene, None, skip_matching=skip, wait=30)
    assert versions(scene) == ["v2", "v2"]
    assert len(before & {pod.uid for pod in scene.pods}) == kept


def test_a_version_that_is_never_ready_fails_in_the_end_and_the_old_pods_serve(scene):
    since = running(scene, 2)
    v2_behaves(scene, gets_ready=False)
    start(scene, wait=50)
    assert status(scene)[0] == "Progressing"
    assert "is not ready" in status(scene)[1]
    scene.run_for(20)
    assert (latest(scene).status, versions(scene)) == ("Failed", ["v1", "v1"])
    assert status(scene)[0] == "Degraded"
    assert extremes(scene, since) == (2, 3)


@pytest.mark.parametrize("least", [50, 100])
def test_a_version_that_crashes_is_rolled_back(scene, least):
    running(scene, 4)
    v2_behaves(scene, crashes=True)
    start(scene, min_healthy_percentage=least, auto_rollback=True, instance_warmup=5, wait=90)
    assert (latest(scene).status, versions(scene)) == ("RollbackSuccessful", ["v1"] * 4)
    assert "refresh 1 was rolled back, as 3 launches in a row failed" in status(scene)[1]
    assert scene.get("asg/asg").spec.launch_template.version == "1"


def test_scaling_in_during_a_refresh_keeps_the_pods_that_serve(scene):
    running(scene, 4)
    v2_behaves(scene, gets_ready=False)
    start(scene, min_healthy_percentage=50, wait=10)
    scene.scale("asg/asg", 2, wait=10)
    assert sum(pod.ready for pod in scene.pods) == 1


def test_an_alarm_during_the_bake_rolls_it_back(scene):
    running(scene, 2)
    scene.apply(alarm(treat_missing_data="ignore"))
    ref, watched = scene.get("asg/asg").ref, RefreshPreferences(alarms=("high",))
    assert "must be OK" in scene.refusal(StartRefresh, ref, watched)
    scene.do(SetAlarmState, scene.get("alarm/high").ref, "OK")
    start(scene, alarms=("high",), bake_time=300, auto_rollback=True, wait=60)
    assert (latest(scene).status, versions(scene)) == ("Baking", ["v2", "v2"])
    scene.do(SetAlarmState, scene.get("alarm/high").ref, "ALARM", wait=60)
    assert (latest(scene).status, versions(scene)) == ("RollbackSuccessful", ["v1", "v1"])


def test_a_bake_ends_in_success(scene):
    running(scene, 1)
    start(scene, bake_time=120, wait=110)
    assert latest(scene).status == "Baking"
    scene.run_for(30)
    assert latest(scene).status == "Successful"


@pytest.mark.parametrize(
    ("roll_back", "ending", "left"),
    [(False, "Cancelled", ["v1", "v1", "v2"]), (True, "RollbackSuccessful", ["v1"] * 3)],
)
def test_a_cancel_undoes_nothing_and_a_rollback_everything(scene, roll_back, ending, left):
    since = running(scene, 3)
    start(scene, instance_warmup=60, auto_rollback=True, wait=90)
    ref = scene.get("asg/asg").ref
    assert "already being refreshed" in scene.refusal(StartRefresh, ref)
    scene.do(CancelRefresh, ref, roll_back, wait=120)
    assert (latest(scene).status, versions(scene)) == (ending, left)
    assert (status(scene).phase, latest(scene).failure) == ("Healthy", "")
    assert extremes(scene, since) == (3, 4)
    assert "no refresh in progress" in scene.refusal(CancelRefresh, ref)


def test_what_could_not_launch_or_be_rolled_back_is_refused(scene):
    running(scene, 1, "$Default")
    ref, back = scene.get("asg/asg").ref, RefreshPreferences(auto_rollback=True)
    assert "no version 9" in scene.refusal(StartRefresh, ref, None, replace(V2, version="9"))
    assert "no desired configuration" in scene.refusal(StartRefresh, ref, back)
    assert "$Default, which can change" in scene.refusal(StartRefresh, ref, back, V2)
    assert "no version 9" in scene.refusal(Apply, (group(1, "9"),))
    assert "in use by" in scene.refusal(Delete, (scene.get("lt/lt").ref,))


@pytest.mark.parametrize(
    ("choice", "ending", "first"),
    [("Wait", "Failed", "v1"), ("Ignore", "Successful", "v1"), ("Refresh", "Successful", "v2")],
)
def test_a_protected_pod(scene, choice, ending, first):
    running(scene, 2)
    scene.do(Protect, scene.pods[0].ref, protected=True)
    start(scene, scale_in_protected_instances=choice, wait=80)
    assert (latest(scene).status, versions(scene)) == (ending, [first, "v2"])


def test_a_suspended_refresh_waits_with_no_deadline(scene):
    running(scene, 2, suspended=("InstanceRefresh",))
    start(scene, wait=80)
    assert (status(scene)[0], versions(scene)) == ("Paused", ["v1", "v1"])
    scene.apply(group(2), wait=30)
    assert (status(scene)[0], versions(scene)) == ("Healthy", ["v2", "v2"])


def test_a_refresh_survives_a_restart_of_the_group_manager(scene):
    running(scene, 3)
    start(scene, instance_warmup=20, wait=30)
    scene.kill("group-manager")
    scene.start("group-manager")
    scene.run_for(90)
    assert (latest(scene).status, versions(scene)) == ("Successful", ["v2"] * 3)
    assert scene.get("asg/asg").launched == 6


def test_a_lone_writer_stops_before_its_replacement_starts(scene):
    document = launch_configuration()
    pod = document.spec.template.spec
    writer = replace(pod.containers[0], volume_mounts=(VolumeMount("data", "/data"),))
    pod = replace(pod, containers=(writer,), volumes=(Volume("data", host_path=HostPath("/srv")),))
    spec = replace(document.spec, template=replace(document.spec.template, spec=pod))
    scene.apply(replace(document, spec=spec), auto_scaling_group(1), wait=5)
    since = len(scene.entries)
    scene.do(StartRefresh, scene.get("asg/asg").ref, wait=30)
    assert (latest(scene).status, extremes(scene, since)) == ("Successful", (0, 1))


def test_without_an_update_policy_a_change_replaces_no_pod(scene):
    running(scene, 2, "$Latest")
    scene.run_for(30)
    assert versions(scene) == ["v1", "v1"]
    assert not scene.events(RefreshStarted)


@pytest.mark.parametrize(("size", "seen"), [(6, (4, 6)), (1, (1, 2))])
def test_an_update_policy_replaces_pods_in_batches(scene, size, seen):
    since = running(scene, size, "$Latest", update_policy=UpdatePolicy(0, 2, pause_time=10))
    scene.run_for(60)
    assert (versions(scene), extremes(scene, since)) == (["v2"] * size, seen)
    assert scene.why(scene.get("asg/asg")) == ["RefreshEnded", "RefreshStarted", "Updated", "user"]


def test_an_update_policy_tries_each_change_once_and_leaves_relabelled_pods_alone(scene):
    policy = UpdatePolicy(2, pause_time=60)
    running(scene, 2, update_policy=policy)
    scene.apply(group(2, update_policy=policy, pod_labels={"a": "b"}), wait=5)
    assert not scene.events(RefreshStarted)
    scene.apply(group(2, "2", update_policy=policy), wait=5)
    scene.do(CancelRefresh, scene.get("asg/asg").ref, wait=5)
    scene.apply(group(2, "2", update_policy=policy, default_cooldown=5), wait=200)
    assert versions(scene) == ["v1", "v1"]
    scene.apply(group(2, "1", update_policy=policy))
    scene.apply(group(2, "2", update_policy=policy), wait=200)
    assert versions(scene) == ["v2", "v2"]


def test_applying_a_launch_template_adds_a_version_only_if_it_differs(scene):
    for version in ("v1", "v1", "v2", "v2", "v1"):
        scene.apply(launch_template(version))
    spec = scene.get("lt/lt").spec
    assert [version_of(each.data.template) for each in spec.versions] == ["v1", "v2", "v1"]
    assert (spec.default_number, spec.latest.number) == (1, 3)
