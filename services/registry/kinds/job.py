"""Jobs and CronJobs."""

from collections.abc import Iterator

from tidelog.services.registry.common_checks import pod_limit_errors
from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.document import Document
from tidelog.shared.model.workloads.cron_job import CronJob, CronJobSpec
from tidelog.shared.model.workloads.job import Job, JobSpec


class JobRules(KindRules[Job, JobSpec]):
    def pod_template(self, spec: JobSpec) -> PodTemplate:
        return spec.template

    def immutable_field_errors(self, old: Job, spec: JobSpec) -> Iterator[Finding]:
        for field, before, after in (
            ("template", old.spec.template, spec.template),
            ("completions", old.spec.completions, spec.completions),
            ("completionMode", old.spec.completion_mode, spec.completion_mode),
        ):
            if before != after:
                remedy = f"To run it again, delete {old.ref} first, or use a new name"
                yield f"spec.{field}", f"it cannot change, as a Job runs once. {remedy}"

    def errors(self, plan: Plan, document: Document, spec: JobSpec) -> Iterator[Finding]:
        return pod_limit_errors(plan, "spec.parallelism", spec.parallelism)


class CronJobRules(KindRules[CronJob, CronJobSpec]):
    pod_spec_field = "spec.jobTemplate.spec.template.spec"

    def pod_template(self, spec: CronJobSpec) -> PodTemplate:
        return spec.job_template.spec.template

    def errors(self, plan: Plan, document: Document, spec: CronJobSpec) -> Iterator[Finding]:
        field = "spec.jobTemplate.spec.parallelism"
        return pod_limit_errors(plan, field, spec.job_template.spec.parallelism)

    def warnings(self, plan: Plan, document: Document, spec: CronJobSpec) -> Iterator[Finding]:
        if spec.concurrency_policy == "Allow" and self.pod_template(spec).spec.writes_data:
            overlap = "is Allow, so a slow run and the next would write to the same data at once"
            yield "spec.concurrencyPolicy", f"{overlap}. Write Forbid if that is not safe"
