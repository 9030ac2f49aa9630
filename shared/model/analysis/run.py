"""AnalysisTemplates, a Rollout's `analysis` block, and AnalysisRuns, with Argo's field names."""

from typing import Any, Literal

from tidelog.shared.model.analysis.measurements import Check, Progress, Verdict
from tidelog.shared.model.analysis.providers import Builtin, Provider
from tidelog.shared.model.base import Instant, Ref, Resource, Spec, Stamp, Value
from tidelog.shared.model.compute.env_vars import KeyRef
from tidelog.shared.model.compute.pod_template import PodMetadata


class Metric(Value):
    """Its numbers may be text until a run starts, as they may hold `{{args.NAME}}`."""

    name: str
    provider: Provider
    success_condition: str = ""
    failure_condition: str = ""
    initial_delay: str = ""
    interval: str = ""
    count: int | str | None = None
    failure_limit: int | str | None = None
    inconclusive_limit: int | str | None = None
    consecutive_error_limit: int | str | None = None
    consecutive_success_limit: int | str | None = None


class RolloutField(Value):
    field_path: str


class ArgumentSource(Value):
    secret_key_ref: KeyRef | None = None
    field_ref: RolloutField | None = None
    pod_template_hash_value: Literal["Stable", "Latest"] | None = None


class Argument(Value):
    name: str
    value: str | None = None
    value_from: ArgumentSource | None = None

    @property
    def is_given(self) -> bool:
        return self.value is not None or self.value_from is not None


class TemplateRef(Value):
    template_name: str
    cluster_scope: bool = False

    @property
    def kind(self) -> str:
        return "ClusterAnalysisTemplate" if self.cluster_scope else "AnalysisTemplate"


class DryRun(Value):
    metric_name: str
    """A name, or a regular expression."""


class Retention(Value):
    metric_name: str
    limit: int


class AnalysisRequest(Value):
    """A Rollout's `analysis` block. With no templates, it asks for the built-in comparison."""

    templates: tuple[TemplateRef, ...] = ()
    args: tuple[Argument, ...] = ()
    starting_step: int | None = None
    dry_run: tuple[DryRun, ...] = ()
    measurement_retention: tuple[Retention, ...] = ()
    analysis_run_metadata: PodMetadata = PodMetadata()
    tidelog: Builtin | None = None
    """Settings for the built-in comparison."""


class AnalysisTemplateSpec(Spec):
    metrics: tuple[Metric, ...] = ()
    templates: tuple[TemplateRef, ...] = ()
    args: tuple[Argument, ...] = ()
    dry_run: tuple[DryRun, ...] = ()
    measurement_retention: tuple[Retention, ...] = ()


class AnalysisTemplate(Resource, kw_only=True):
    """A ClusterAnalysisTemplate is one too."""

    spec: AnalysisTemplateSpec


Phase = Literal["Running"] | Verdict


class AnalysisRunSpec(Spec):
    """All that a run needs, so a template that changes or goes does not affect it."""

    key: str
    stable: str
    latest: str
    checks: tuple[Check, ...] = ()
    secrets: dict[str, KeyRef] = {}
    """The arguments that are still `{{args.NAME}}`, and are filled in only to measure."""


class AnalysisRun(Resource, kw_only=True):
    spec: AnalysisRunSpec
    phase: Phase = "Running"
    ended: Instant | None = None
    conclusion: str = ""
    progress: dict[str, Progress] = {}
    """By the name of the metric."""
    jobs: dict[str, Ref] = {}
    """The pod that is taking a metric's next measurement."""

    @classmethod
    def initial_status(cls, spec: AnalysisRunSpec, at: Stamp) -> dict[str, Any]:
        progress = {c.name: Progress(at.time + c.initial_delay, at.id) for c in spec.checks}
        return {"progress": progress}

    @property
    def key(self) -> str:
        """Identifies the run within its Rollout, by revision, attempt and step."""
        return self.spec.key

    @property
    def metric_progress(self) -> list[tuple[Check, Progress]]:
        return [(check, self.progress[check.name]) for check in self.spec.checks]

    @property
    def pending(self) -> list[tuple[Check, Progress]]:
        """The metrics that need another measurement."""
        running = self.metric_progress if self.phase == "Running" else []
        return [(check, progress) for check, progress in running if not progress.outcome(check)]

    @property
    def has_passed(self) -> bool:
        """Whether every metric, dry runs aside, has had a successful measurement."""
        counted = (progress for check, progress in self.metric_progress if not check.dry_run)
        return bool(self.spec.checks) and all(progress.successful for progress in counted)

    @property
    def summary(self) -> str:
        """Its conclusion if it has ended, or else each metric's latest result."""
        return self.conclusion or "; ".join(
            each.words(check) for check, each in self.metric_progress
        )
