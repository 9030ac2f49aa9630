"""What a problem cites and suggests, and what it takes to end one."""

from unittest.mock import patch

import pytest
from msgspec.structs import replace

from tests.services.alarms.problems.cases import report
from tests.support import documents as d
from tests.support.jobs import FAILS
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.config import ALARMS, POLICY
from tidelog.shared.model.compute.pod import ContainerStatus, Exit, Waiting
from tidelog.shared.model.events.problems import ProblemEnded
from tidelog.shared.model.log.host_reports import ObservedPod, PodReport
from tidelog.shared.model.scaling.metric_targets import MetricTarget


def test_a_start_cites_what_went_wrong_and_an_end_cites_its_start(scene):
    scene.set_fate(lambda _: FAILS)
    scene.apply(d.deployment(1), wait=30)
    [problem] = scene.problems
    chain = scene.why(replace(scene.pods[0], because=problem.started_by))
    assert chain == ["ProblemStarted", "ContainerExited", "host a"]
    scene.kill(ALARMS)
    scene.delete("deploy/web")
    scene.start(ALARMS)
    scene.run_for(6)
    [ended] = scene.events(ProblemEnded)
    assert (ended.cause, ended.deleted) == (problem.started_by, True)


def test_a_problem_does_not_end_for_lack_of_evidence(scene):
    scene.apply(d.deployment(), d.hpa(MetricTarget("External", "load", "Value", 10)), wait=90)
    scene.kill(POLICY)
    scene.run_for(90)
    assert [each.reason for each in scene.problems] == ["PartDown", "MetricMissing"]


def test_a_crash_loop_lasts_until_a_run_is_well_past_the_last(scene):
    scene.apply(d.deployment(1), wait=100)
    [pod], host = scene.pods, scene.hosts["a"]
    with patch.object(host, "_start"):
        scene.kill_pod(pod)
    scene.run_for(30)
    running = replace(
        scene.pods[0].status.containers["app"], running=True, restarts=1, started=scene.now
    )
    report(
        scene,
        "agent.a",
        PodReport({pod.uid: replace(host.pods[pod.uid], containers={"app": running})}),
    )
    scene.run_for(150)
    assert scene.told == ["CrashLoop Deployment/web started"]
    scene.run_for(70)
    assert not scene.problems


@pytest.mark.parametrize(("ending", "verb"), [("Error", "logs"), ("StartError", "describe")])
def test_a_crash_loop_suggests_logs_only_if_the_container_has_run(scene, ending, verb):
    scene.set_fate(lambda _: PodBehavior(starts_after=10**6))
    scene.apply(d.deployment(1))
    down = ContainerStatus(
        waiting=Waiting("CrashLoopBackOff", ""), last_exit=Exit(ending, scene.now)
    )
    report(scene, "agent.a", PodReport({scene.pods[0].uid: ObservedPod(containers={"app": down})}))
    scene.run_for(30)
    assert scene.problems[0].command.startswith(f"tidelog {verb} pod/")


def test_an_outage_of_nats_is_notified_afterwards_and_blames_no_service(scene):
    with patch.object(scene.backend.bus, "request", side_effect=Unavailable("NATS is away")):
        scene.run_for(120)
    scene.run_for(30)
    assert scene.told == ["PartDown Tidelog/nats started", "PartDown Tidelog/nats ended"]
    assert scene.events(ProblemEnded)[0].lasted == pytest.approx(120, abs=5)
