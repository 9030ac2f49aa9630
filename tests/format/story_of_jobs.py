"""The chapter of the story in which Jobs and CronJobs come up."""

from msgspec.structs import replace

from tests.support.jobs import RUNS, SUCCEEDS, cron_job, job
from tidelog.shared.config import POLICY
from tidelog.shared.model.workloads.cron_job import FROM_CRON_JOB


def jobs(scene):
    fields = {"completions": 2, "completionMode": "Indexed", "ttlSecondsAfterFinished": 1}
    scene.apply(job(**fields))
    scene.apply(job(**fields, suspend=True))
    scene.set_fate(lambda _: SUCCEEDS)
    scene.apply(job(**fields), wait=3)
    scene.apply(cron_job(startingDeadlineSeconds=1), wait=60)
    scene.apply(replace(job("by-hand"), annotations={FROM_CRON_JOB: "tick"}))
    scene.kill(POLICY)
    scene.run_for(90 - scene.now % 60)
    scene.start(POLICY)
    scene.run_for(1)
    scene.delete("cronjob/tick")
    scene.set_fate(lambda _: RUNS)
