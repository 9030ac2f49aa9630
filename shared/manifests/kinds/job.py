"""Job, of batch/v1."""

from msgspec.structs import replace

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.metadata import SpecBody, dns_name
from tidelog.shared.manifests.struct_reader import ignored, refused, rules
from tidelog.shared.manifests.values import Reader, integer
from tidelog.shared.model.workloads.job import JobSpec


class Job(SpecBody):
    spec: JobSpec


def name_of_at_most(length: int, reason: str) -> Reader[str]:
    def reader(at: Place) -> str:
        if len(name := dns_name(at)) > length:
            raise ValueError(f"{quote(name)} is over {length} characters, {reason}. Shorten it")
        return name

    return reader


job_name = name_of_at_most(63, "the most that its pods' job-name label can hold")


def _finish_job(spec: JobSpec, at: Place) -> JobSpec:
    if spec.template.spec.restart_policy not in {"Never", "OnFailure"}:
        at["template"]["spec"]["restartPolicy"].error(
            "a Job's pods have to end. Write restartPolicy: Never or OnFailure"
        )
    if not at["completions"].given and not at["parallelism"].given:
        spec = replace(spec, completions=1)
    if spec.completion_mode == "Indexed" and spec.completions is None:
        at["completions"].error("is required when completionMode is Indexed. Add it")
    return spec


rules(
    JobSpec,
    {"activeDeadlineSeconds": integer(1)},
    others=ignored(
        "podFailurePolicy", "every failed pod counts toward backoffLimit, and is retried"
    )
    | ignored("successPolicy", "the Job succeeds only with all its completions")
    | ignored(
        "backoffLimitPerIndex maxFailedIndexes", "backoffLimit counts for all indexes together"
    )
    | ignored("manualSelector", "a Job owns the pods that it creates", unless=False)
    | ignored("scheduling", "each pod is placed by itself")
    | refused("managedBy", "Remove it to let Tidelog run it", unless="kubernetes.io/job-controller")
    | ignored("selector", "a Job owns the pods that it creates")
    | ignored("podReplacementPolicy", "a pod is replaced only once it has ended", unless="Failed"),
    finish=_finish_job,
)
