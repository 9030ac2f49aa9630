"""A simulation runs no Job or CronJob: nothing scales them, and no file gives their duration.

The exception is the hook of a recorded release, which would otherwise never get past it.
"""

from collections.abc import Iterable

from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.inputs import Input, Reconcile
from tidelog.shared.model.workloads.cron_job import CronJob
from tidelog.shared.model.workloads.job import Job
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, Rules
from tidelog.shared.rules.releases.history import releases_with


def without_jobs(rules: Rules) -> Rules:
    def decide(world: World, given: Input, now: Instant) -> Decision:
        found = world.resources.get(given.uid) if isinstance(given, Reconcile) else None
        idle = isinstance(found, Job | CronJob) and not any(
            found.ref in release.hooks for release in releases_with(world, found)
        )
        return Decision() if idle else rules.decide(world, given, now)

    return Rules(decide, rules.to_reconcile)


def job_notes(things: Iterable[Document | Resource]) -> list[str]:
    if any(each.kind in {"Job", "CronJob"} for each in things):
        return ["Jobs and CronJobs are not run, so their pods are in no figure."]
    return []
