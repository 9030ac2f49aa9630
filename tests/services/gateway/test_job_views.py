from tests.support.jobs import FAILS, RUNS, SUCCEEDS, WRITES, cron_job, job
from tests.support.snapshots import folded
from tidelog.services.gateway.views.dashboard import decisions
from tidelog.services.gateway.views.dashboard.jobs import job_rows
from tidelog.services.gateway.views.kinds.host import HostView
from tidelog.services.gateway.views.tables import as_row
from tidelog.services.gateway.views.why_not import findings
from tidelog.services.replay.history import History
from tidelog.services.replay.past import Moment
from tidelog.services.replay.records import Reader
from tidelog.shared.model.log.inputs import Cordon


def obstacles(scene, name):
    moment = Moment(scene.world, History(scene.world), scene.now)
    return [each.reason for each in findings(moment, scene.get(name), []) if each.obstacle]


def test_why_says_what_holds_a_job_or_a_run_back(scene):
    scene.set_fate(lambda pod: FAILS if pod.owner.name == "work" else RUNS)
    huge = {
        "containers": [{"name": "a", "command": ["a"], "resources": {"requests": {"cpu": 9999}}}]
    }
    scene.apply(job(), job("held", suspend=True), job("huge", pod=huge))
    scene.apply(cron_job(concurrencyPolicy="Forbid"), wait=130)
    assert obstacles(scene, "job/work") == ["BackOff"]
    assert obstacles(scene, "job/held") == ["Suspended"]
    assert obstacles(scene, "job/huge") == ["PodsPending"]
    assert obstacles(scene, "cronjob/tick") == ["JobAlreadyActive"]


def test_get_has_kubectls_columns(scene):
    scene.apply(job(parallelism=2), cron_job(), wait=70)
    cells = as_row(scene.world, scene.get("job/work"), scene.now)["cells"]
    assert list(cells.items())[:2] == [("STATUS", "Running"), ("COMPLETIONS", "0/1 of 2")]
    cells = as_row(scene.world, scene.get("cronjob/tick"), scene.now)["cells"]
    assert (cells["SCHEDULE"], cells["SUSPEND"], cells["ACTIVE"]) == ("* * * * *", "False", "1")


def test_the_dashboard_shows_a_cron_job_by_its_latest_job(scene):
    scene.set_fate(lambda _: FAILS)
    scene.apply(cron_job(job={"backoffLimit": 0}), job(suspend=True))
    assert [row.state for row in job_rows(scene.world, scene.now)] == ["Scheduled", "Suspended"]
    scene.run_for(70)
    tick, _ = job_rows(scene.world, scene.now)
    assert (tick.ref.name, tick.state) == ("tick", "Failed")
    assert tick.message == "Has failed: 1 pod failed, and backoffLimit is 0."


def test_recent_decisions_have_failed_jobs_even_deleted_ones_and_no_others(scene):
    scene.set_fate(lambda pod: SUCCEEDS if pod.owner.name == "fine" else FAILS)
    failing = cron_job(job={"backoffLimit": 0}, failedJobsHistoryLimit=0)
    scene.apply(job(backoffLimit=0), job("fine"), failing, wait=70)
    moment = Moment(*folded(scene.entries), scene.now)
    told = scene.run(decisions.latest(Reader(scene.backend.log), moment, 10))
    assert [(t.resource.name[:4], t.sort, t.message) for t in told if t.resource.kind == "Job"] == [
        (name, "trouble", "Failed (BackoffLimitExceeded).") for name in ("tick", "work")
    ]


def test_a_drain_waits_for_the_pods_of_jobs_to_finish_and_moves_none(scene):
    def status():
        return HostView(scene.world, scene.get("host/a"), scene.now).status()

    scene.apply(job(), job("writer", pod=WRITES))
    pods = scene.pods
    assert not scene.do(Cordon, scene.get("host/a").ref, "drain").warnings
    assert status()["podsToFinish"] == sorted(f"default/{pod.name}" for pod in pods)
    assert status()["podsToMove"] == []
    scene.act(lambda: [scene.hosts["a"].complete(pod) for pod in pods])
    scene.run_for(1)
    assert status()["podsToFinish"] == []
