"""A healthy Tidelog notifies nothing."""

from unittest.mock import patch

import pytest
from msgspec.structs import replace

from tests.services.alarms.problems.cases import serve
from tests.support import demand, stack_releases
from tests.support import documents as d
from tests.support.jobs import cron_job
from tidelog.services.alarms.problems import watcher
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.config import METRICS
from tidelog.shared.model.events.problems import ProblemStarted


@pytest.mark.long
def test_an_hour_of_healthy_scaling_and_releasing_notifies_nothing(scene):
    scene.set_fate(lambda pod: PodBehavior(starts_after=8, completes=pod.runs_a_job))
    api = {"app": "api"}
    scaled = stack_releases.workload("api")
    scaled = replace(
        scaled, spec=replace(scaled.spec, template=d.template("v1", api, requests={"cpu": "1"}))
    )
    scene.apply(scaled, d.service("api", api), d.hpa(target="Deployment/api"))
    scene.apply(cron_job("*/5 * * * *"))
    group = d.launch_configuration(labels={"app": "asg"}), d.auto_scaling_group(maximum=50)
    scene.apply(*group, d.policy("grow", 1), d.alarm(fires=["grow"], period=10))
    for number, cores in enumerate([0.4, 3, 6, 1, 0.2, 4]):
        stack_releases.deploy(scene, stack_releases.shop(f"v{number}"), wait=0)
        for _ in range(120):
            scene.load(90 if cores > 2 else 10, 4, every=4)
            demand.cpu(
                scene, 1, lambda _, cores=cores: cores / scene.get("deploy/api").size.desired
            )
    assert stack_releases.phases(scene) == ["Succeeded"] * 6
    assert len(set(scene.sizes)) > 5
    assert scene.now - scene.entries[0].commit.now > 3600
    assert scene.told == []
    assert not scene.events(ProblemStarted)


def test_a_blip_is_no_problem(scene):
    scene.apply(d.deployment(1), d.service())
    run = serve(scene, lambda second: 10 * (30 <= second < 38))
    run(70)
    scene.kill_pod(scene.pods[0])
    scene.set_ready(*scene.pods, ready=False)
    scene.kill(METRICS)
    scene.run_for(15)
    scene.set_ready(*scene.pods)
    scene.start(METRICS)
    scene.run_for(120)
    assert not scene.events(ProblemStarted)


def test_a_slow_start_and_a_workload_at_zero_are_no_problem(scene):
    scene.set_fate(lambda _: PodBehavior(starts_after=200))
    scene.apply(d.deployment(), d.service(), wait=210)
    scene.scale("deploy/web", 0, wait=400)
    assert not scene.events(ProblemStarted)


def test_an_idle_tidelog_writes_nothing_and_examines_little(scene):
    scene.apply(d.deployment(20), d.service(), wait=20)
    position = scene.world.position
    with patch.object(watcher, "symptoms", wraps=watcher.symptoms) as examined:
        scene.run_for(60)
    assert scene.world.position == position
    subjects = [call.args[1] for call in examined.call_args_list]
    assert subjects.count(scene.get("deploy/web").uid) == 1
