"""What an analysis does to a Rollout."""

import pytest

from tests.support.analysis import metric, template
from tests.support.documents import routed
from tests.support.rollouts import HOLD, phase, release, rollout_state, tell, traffic
from tidelog.shared.config import METRICS, ROLLOUT_CONTROLLER
from tidelog.shared.model.analysis.measurements import Scalar
from tidelog.shared.model.analysis.run import AnalysisRequest, TemplateRef
from tidelog.shared.model.base import Number
from tidelog.shared.model.log.inputs import Abort, AnalysisReading, Pause, Promote, Retry
from tidelog.shared.model.workloads.strategies import BlueGreen, Step
from tidelog.shared.runtime.client import send_signal

CHECKS = AnalysisRequest((TemplateRef("checks"),))
GOOD, DOUBTFUL, BAD = 0, 5, 10


@pytest.fixture
def scene(scene):
    """The tests send the readings themselves."""
    scene.kill(METRICS)
    define(scene)
    return scene


def define(scene, **fields):
    provider = {"prometheus": {"address": "http://127.0.0.1:9090", "query": "errors"}}
    conditions = {"successCondition": "result < 1", "failureCondition": "result > 9"}
    scene.apply(template(metric("errors", provider, **conditions, **fields)))


def running(scene):
    return [run for run in scene.all("analysisruns") if run.phase == "Running"]


def measure(scene, value):
    [run] = running(scene)
    about = {"uid": run.uid, "generation": run.generation, "time": scene.now}
    reading = AnalysisReading(
        "errors", run.progress["errors"].taken, Scalar(Number(value)), **about
    )
    scene.run(send_signal(scene.backend.bus, ROLLOUT_CONTROLLER, reading))
    scene.run_for(5)


def test_a_failed_step_aborts_and_why_leads_to_the_figures(scene):
    release(scene, routed(Step(25), Step(analysis=CHECKS)), "v1", "v2")
    measure(scene, BAD)
    assert (traffic(scene), phase(scene)) == ({"v1": 100}, "Degraded")
    assert scene.why(scene.get("ro/web"))[:3] == ["Aborted", "AnalysisEnded", "Measured"]
    tell(scene, Retry)
    measure(scene, GOOD)
    assert (traffic(scene), phase(scene)) == ({"v2": 100}, "Healthy")


def test_a_failure_aborts_a_paused_candidate_while_the_next_change_waits(scene):
    strategy = routed(Step(25), Step(analysis=CHECKS))
    release(scene, strategy, "v1", "v2")
    tell(scene, Pause, paused=True)
    release(scene, strategy, "v3")
    measure(scene, BAD)
    assert traffic(scene) == {"v1": 100}
    tell(scene, Pause, paused=False)
    assert traffic(scene) == {"v1": 75, "v3": 25}


@pytest.mark.parametrize(
    "strategy",
    [
        routed(Step(25), Step(analysis=CHECKS)),
        BlueGreen("web", "trial", pre_promotion_analysis=CHECKS),
        BlueGreen("web", post_promotion_analysis=CHECKS),
    ],
)
def test_a_step_is_not_judged_before_its_services_lead_to_the_new_version(scene, strategy):
    release(scene, strategy, "v1")
    scene.kill("router.edge")
    release(scene, strategy, "v2")
    assert running(scene) == []
    scene.start("router.edge")
    scene.run_for(10)
    assert len(running(scene)) == 1


def test_a_step_gives_haproxy_a_second_before_it_is_judged(scene):
    release(scene, routed(Step(25), Step(analysis=CHECKS)), "v1", "v2")
    [run] = running(scene)
    assert run.created - rollout_state(scene).progress.since == pytest.approx(1, abs=0.1)


def test_an_inconclusive_step_waits_to_be_promoted(scene):
    release(scene, routed(Step(25), Step(analysis=CHECKS)), "v1", "v2")
    measure(scene, DOUBTFUL)
    scene.run_for(1000)
    assert (traffic(scene)["v2"], phase(scene)) == (25, "Paused")
    tell(scene, Promote)
    assert phase(scene) == "Healthy"


def test_a_background_run_starts_at_its_step_and_must_vouch_before_the_end(scene):
    define(scene, interval="1s")
    background = AnalysisRequest(CHECKS.templates, starting_step=1)
    release(scene, routed(HOLD, Step(25), analysis=background), "v1", "v2")
    assert running(scene) == []
    tell(scene, Promote, wait=1000)
    assert (traffic(scene)["v2"], phase(scene)) == (25, "Progressing")
    measure(scene, GOOD)
    assert (phase(scene), running(scene)) == ("Healthy", [])


def test_a_third_version_gets_a_run_of_its_own_and_old_runs_are_pruned(scene):
    strategy = routed(Step(25), Step(analysis=CHECKS))
    release(scene, strategy, "v1", "v2", "v3", "v4", unsuccessful_runs_kept=1)
    assert [run.spec.latest for run in running(scene)] == [rollout_state(scene).latest.hash]
    assert len(scene.all("analysisruns")) == 2
    tell(scene, Promote, full=True)
    assert (phase(scene), running(scene)) == ("Healthy", [])
    scene.delete("ro/web")
    assert scene.all("analysisruns") == []


def test_blue_green_switches_back_if_the_analysis_after_promotion_fails(scene):
    strategy = BlueGreen("web", pre_promotion_analysis=CHECKS, post_promotion_analysis=CHECKS)
    release(scene, strategy, "v1", "v2")
    assert traffic(scene) == {"v1": 100}
    measure(scene, GOOD)
    scene.run_for(100)
    assert (traffic(scene), scene.sets) == ({"v2": 100}, {"v1": 4, "v2": 4})
    measure(scene, BAD)
    assert (traffic(scene), phase(scene)) == ({"v1": 100}, "Degraded")


def test_blue_green_does_not_switch_back_to_a_last_pod(scene):
    release(scene, BlueGreen("web", post_promotion_analysis=CHECKS), "v1", "v2")
    stable = scene.pods[:4]
    scene.set_ready(*stable[1:], ready=False)
    tell(scene, Abort, wait=60)
    assert (traffic(scene), scene.sets["v2"]) == ({"v2": 100}, 4)
    scene.set_ready(stable[1])
    assert (traffic(scene), scene.sets["v2"]) == ({"v1": 100}, 0)


def test_the_comparison_counts_the_preview_service_until_the_switch(scene):
    def counted():
        [run] = running(scene)
        rule = run.spec.checks[0].provider.tidelog
        return rule.service, rule.canary_service

    compare = AnalysisRequest()
    release(scene, BlueGreen("web", "trial", pre_promotion_analysis=compare), "v1", "v2")
    assert counted() == ("web", "trial")
    release(scene, BlueGreen("web", "trial", post_promotion_analysis=compare), "v2")
    assert counted() == ("web", "")
