"""A Job runs pods until enough of them have succeeded, or too many have failed."""

from typing import Literal

from msgspec.structs import replace

from tidelog.shared.model.base import Instant, Labels, Resource, Seconds, Spec, Uid, Value
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.compute.env_vars import EnvVar
from tidelog.shared.model.compute.pod_template import Container, PodMetadata, PodTemplate

NAME_LABEL = "batch.kubernetes.io/job-name"
UID_LABEL = "batch.kubernetes.io/controller-uid"
INDEX_LABEL = "batch.kubernetes.io/job-completion-index"

_FIRST_BACK_OFF_SECONDS = 10
_MAX_BACK_OFF_SECONDS = 600


class JobSpec(Spec):
    template: PodTemplate
    completions: int | None = None
    """With None, the pods share a work queue, and the first success means that it is empty."""
    parallelism: int = 1
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    backoff_limit: int = 6
    active_deadline_seconds: int | None = None
    ttl_seconds_after_finished: int | None = None
    suspend: bool = False


class Outcome(Value):
    """How a Job ends. It never changes."""

    reason: Literal["CompletionsReached", "BackoffLimitExceeded", "DeadlineExceeded"]
    message: str

    @property
    def succeeded(self) -> bool:
        return self.reason == "CompletionsReached"


class Job(Resource, kw_only=True):
    spec: JobSpec
    scheduled_for: Instant | None = None
    """The time in its CronJob's schedule. None for a Job that a user started."""
    replaces: tuple[Uid, ...] = ()
    """Deleted Jobs whose pods have to end before it starts any."""
    started: Instant | None = None
    """When it started, or was last resumed. None while it is suspended."""
    launched: int = 0
    """How many pods it has ever created. The next one's name comes from this."""
    uncounted: dict[Uid, int | None] = {}
    """Its pods that have yet to be counted as succeeded or failed, each with its index if any."""
    succeeded: int = 0
    failed: int = 0
    next_index: int = 0
    """In Indexed mode, the lowest index that has never had a pod."""
    retry_indexes: tuple[int, ...] = ()
    """The lower indexes that need another pod, in order."""
    failures_in_a_row: int = 0
    last_failure: Instant = 0
    data_host: str | None = None
    """The host on which its pods have written data, and on which the next must run."""
    outcome: Outcome | None = None
    finished: Instant | None = None
    """When it had an outcome, and all its pods had ended."""

    @property
    def deadline(self) -> Instant | None:
        limit = self.spec.active_deadline_seconds
        return None if limit is None or self.started is None else self.started + limit

    @property
    def expires(self) -> Instant | None:
        ttl = self.spec.ttl_seconds_after_finished
        return None if ttl is None or self.finished is None else self.finished + ttl

    @property
    def back_off(self) -> Seconds:
        """10 seconds after a failure, doubling with each further one in a row, up to 10 minutes."""
        doubled = _FIRST_BACK_OFF_SECONDS << min(max(0, self.failures_in_a_row - 1), 16)
        return min(doubled, _MAX_BACK_OFF_SECONDS) if self.failures_in_a_row else 0

    def back_off_until(self, now: Instant) -> Instant | None:
        """When it may create pods again, or None if it may now."""
        ends = self.last_failure + self.back_off
        waits = self.back_off and now < ends and not is_ahead(self.last_failure, now)
        return ends if waits else None

    def pod_template(self, index: int | None) -> PodTemplate:
        """The template with the labels and variables that Kubernetes adds."""
        pod, metadata = self.spec.template.spec, self.spec.template.metadata
        own = {NAME_LABEL: self.name, UID_LABEL: self.uid}
        older = {"job-name": self.name, "controller-uid": self.uid}
        indexed: Labels = {}
        if index is not None:
            indexed = {INDEX_LABEL: str(index)}
            pod = replace(
                pod,
                containers=tuple(_with_index(each, index) for each in pod.containers),
                init_containers=tuple(_with_index(each, index) for each in pod.init_containers),
            )
        labels = metadata.labels | own | older | indexed
        return PodTemplate(
            pod, PodMetadata(labels, metadata.annotations | indexed), self.spec.template.pins
        )


def _with_index(container: Container, index: int) -> Container:
    return replace(container, env=(EnvVar("JOB_COMPLETION_INDEX", str(index)), *container.env))
