from tests.support.jobs import FAILS, RUNS, cron_job, job
from tidelog.services.gateway.views.dashboard.jobs import job_rows
from tidelog.services.gateway.views.tables import as_row
from tidelog.services.gateway.views.why_not import findings
from tidelog.services.replay.history import History
from tidelog.services.replay.past import Moment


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
