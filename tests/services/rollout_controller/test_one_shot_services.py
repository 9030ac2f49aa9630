"""A release of a Compose service that runs once, and is then left exited."""

import pytest
from msgspec.structs import replace

from tests.support.stack_releases import deploy, latest, workload
from tidelog.shared.model.compute.pod import Exit
from tidelog.shared.model.compute.pod_template import RESTART
from tidelog.shared.model.log.host_reports import PodReport


@pytest.mark.parametrize(
    ("restart", "reason", "phase"),
    [
        ("no", "Completed", "Succeeded"),
        ("on-failure", "Completed", "Succeeded"),
        ("no", "Error", "Failed"),
    ],
)
def test_its_exit_decides_the_release(scene, restart, reason, phase):
    seed = workload("seed")
    metadata = replace(seed.spec.template.metadata, annotations={RESTART: restart})
    template = replace(seed.spec.template, metadata=metadata)
    deploy(scene, [replace(seed, spec=replace(seed.spec, template=template))], wait=2)
    [pod], host = scene.pods, scene.hosts["a"]
    seen, ending = host.pods[pod.uid], Exit(reason, scene.now, int(reason == "Error"))
    status = replace(seen.containers["app"], running=False, last_exit=ending)
    host.pods[pod.uid] = replace(seen, containers={"app": status}, ready=reason == "Completed")
    scene.run(scene.runtimes["agent.a"].submit(PodReport({pod.uid: host.pods[pod.uid]})))
    scene.run_for(30)
    assert latest(scene)["phase"] == phase
