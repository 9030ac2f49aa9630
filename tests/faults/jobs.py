"""Jobs and CronJobs in a fault run: what is applied, and what must hold."""

import random

from tests.faults.invariants import require
from tests.support.jobs import cron_job, job
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log.inputs import Label
from tidelog.shared.model.workloads.cron_job import CronJob
from tidelog.shared.model.workloads.job import Job

RUNS_ONCE = "no scheduled run happens twice"
JOB_LIMITS = "a Job keeps to its parallelism and completions"


class Batch:
    """In a third of the seeds, a Job and a CronJob run beside the app. It listens to the log."""

    def __init__(self, seed, harness):
        self._rng, self._harness = (rng := random.Random(f"jobs {seed}")), harness
        self._runs = {}
        self.documents = ()
        if rng.randrange(3) == 0:
            mode, kept = rng.choice(["Indexed", "NonIndexed"]), rng.choice([0, 0, 3])
            policy = rng.choice(["Allow", "Forbid", "Replace"])
            self.documents = (
                job(completions=4, parallelism=2, completionMode=mode, backoffLimit=2),
                cron_job(
                    job={"backoffLimit": 0},
                    concurrencyPolicy=policy,
                    successfulJobsHistoryLimit=kept,
                    failedJobsHistoryLimit=kept,
                ),
            )

    def move_clocks(self, note, ask):
        """A fault run lasts seconds, so the clocks are moved across whole minutes, both ways."""
        if self.documents and self._rng.random() < 0.3:
            seconds = self._rng.choice([60, 120, -60, -120])
            note(f"all clocks jump by {seconds} s")
            self._harness.jump(seconds)
            # Timers do not follow a jump, but any change makes the policy service read its clock.
            for each in self._harness.world.all(CronJob):
                ask(Label, each.ref, {"position": str(self._harness.world.position)})

    @staticmethod
    def pod_behavior(pod):
        variation = int(pod.uid, 16)
        delay = (0.05, 1.2, 6)[variation % 3]
        return PodBehavior(starts_after=delay, crashes=variation % 5 == 0, completes=True)

    def __call__(self, entry, changed):
        world = self._harness.world
        for each in (world.get(Job, resource.uid) for resource in changed):
            if each is None:
                continue
            where = f"at #{entry.position}, {each.ref}"
            if each.scheduled_for:
                created = each.applied
                first = self._runs.setdefault((each.owner.uid, each.scheduled_for), created)
                require(first == created, RUNS_ONCE, f"{where} was created at {first} too")
            pods = [pod for pod in world.children(Pod, each.uid) if not pod.finished]
            most = min(each.spec.parallelism, each.spec.completions - each.succeeded)
            require(len(pods) <= most, JOB_LIMITS, f"{where} has {len(pods)} pods, of {most}")


def unfinished_jobs(world, now):
    for each in world.all(Job):
        if not (each.finished or each.spec.suspend):
            yield f"{each.ref} has not finished"
    for each in world.all(CronJob):
        if each.latest_due_run(now):
            yield f"{each.ref} has a run that is due"
