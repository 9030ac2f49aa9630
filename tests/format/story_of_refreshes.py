"""The part of the story in which a group moves between versions of a launch template."""

from tests.support import documents as d
from tidelog.shared.model.compute.launch_template import LaunchTemplateRef
from tidelog.shared.model.log.inputs import CancelRefresh, StartRefresh
from tidelog.shared.model.workloads.refresh import RefreshPreferences, UpdatePolicy


def refreshes(scene):
    group = d.auto_scaling_group(
        name="moving",
        launch_configuration=None,
        launch_template=LaunchTemplateRef("lt", "1"),
        update_policy=UpdatePolicy(),
    )
    scene.apply(d.launch_template("v1"), group)
    scene.apply(d.launch_template("v2"))
    ref, second = scene.get("asg/moving").ref, LaunchTemplateRef("lt", "2")
    scene.do(StartRefresh, ref, RefreshPreferences(instance_warmup=60), second)
    scene.do(CancelRefresh, ref, roll_back=True)
    scene.do(StartRefresh, ref, None, second, wait=3)
    scene.delete("asg/moving", force=True)
