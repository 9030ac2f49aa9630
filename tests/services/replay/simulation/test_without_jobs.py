from io import BytesIO

from tests.support import documents as d
from tests.support.jobs import FAILS, SUCCEEDS, cron_job, job
from tests.support.scene import START
from tests.support.stack_releases import deploy, fates, hook, workload
from tidelog.services.replay.past import Past
from tidelog.services.replay.simulation.demand import WorkloadName
from tidelog.services.replay.simulation.input_file import InputFile
from tidelog.services.replay.simulation.simulate import Scenario, simulate
from tidelog.services.replay.simulation.traces import Trace
from tidelog.services.replay.simulation.what_if import what_if
from tidelog.services.replay.simulation.what_if_process import WhatIfRequest, fill
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.base import Target

NOTE = "Jobs and CronJobs are not run, so their pods are in no figure."


def test_jobs_in_the_files_change_no_figure_of_a_simulation():
    app = (d.deployment(1, runs=d.template(requests={"cpu": "1"})), d.hpa())
    trace = Trace([(START, 5), (START + 600, 40)], START + 86_400, [])
    scenario = Scenario(trace, WorkloadName("default", Target("Deployment", "web")), 10)
    plain = simulate(app, scenario, lambda _: None)
    with_jobs = simulate((*app, job(), cron_job()), scenario, lambda _: None)
    assert with_jobs.summary == plain.summary
    assert with_jobs.notes == [*plain.notes, NOTE]


def test_what_if_takes_a_history_and_files_with_jobs_even_changed_ones(scene):
    scene.set_fate(lambda pod: SUCCEEDS if pod.owner.kind == "Job" else PodBehavior())
    scene.apply(d.deployment(1), job(ttlSecondsAfterFinished=0), cron_job(), wait=70)
    scene.apply(d.deployment(2), job(completions=2), wait=70)
    input_file, asked = (
        InputFile(BytesIO()),
        WhatIfRequest([job(completions=3), cron_job("@daily")]),
    )
    scene.run(fill(input_file, asked, scene.backend, Past(scene.backend), scene.store))
    result = what_if(input_file, lambda _: None)
    assert [each.new for each in result.proposed.activities] == [2]
    assert NOTE in result.proposed.notes


def test_what_if_follows_recorded_releases_through_their_hooks_and_keeps_the_proposal(scene):
    def app(version, replicas):
        return [hook(version), workload("a", version, replicas), workload("b")]

    fates(scene, migrate_v3=FAILS)
    for version, replicas in (("v1", 1), ("v2", 2), ("v3", 3)):
        deploy(scene, app(version, replicas), wait=20)
    input_file = InputFile(BytesIO())
    asked = WhatIfRequest([workload("b", replicas=4)])
    scene.run(fill(input_file, asked, scene.backend, Past(scene.backend), scene.store))
    result = what_if(input_file, lambda _: None)
    assert [each.new for each in result.proposed.activities] == [2]
