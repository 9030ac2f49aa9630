"""AnalysisRun, AnalysisTemplate and ClusterAnalysisTemplate."""

from msgspec.structs import asdict

from tidelog.services.gateway.views.page import Page, field, listed, optional, section, table
from tidelog.services.gateway.views.view import Cells, Json, View, without_blanks
from tidelog.shared.manifests.struct_reader import write
from tidelog.shared.model.analysis.measurements import Check, Measurement, Progress
from tidelog.shared.model.analysis.run import AnalysisRun, AnalysisTemplate, Argument, Metric, Phase
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import age, timestamp
from tidelog.shared.model.kinds import ARGO
from tidelog.shared.model.log import codec


class AnalysisRunView(View[AnalysisRun]):
    def manifest(self) -> Json:
        run = self.resource
        spec = {
            "metrics": [without_blanks(write(check)) for check in run.spec.checks],
            "args": [
                {"name": name, "valueFrom": {"secretKeyRef": write(ref)}}
                for name, ref in run.spec.secrets.items()
            ],
        }
        return {"apiVersion": ARGO, "kind": run.kind, "metadata": {}, "spec": without_blanks(spec)}

    def status(self) -> Json:
        run = self.resource
        return without_blanks(
            {
                "phase": run.phase,
                "message": run.summary,
                "startedAt": timestamp(run.created),
                "completedAt": run.ended and timestamp(run.ended),
                "metricResults": [
                    _result(run, check, progress) for check, progress in run.metric_progress
                ],
            }
        )

    def row(self) -> tuple[Cells, Cells]:
        run = self.resource
        rollout = run.owner.name if run.owner else None
        return {"STATUS": run.phase, "ROLLOUT": rollout}, {"MESSAGE": run.summary}

    def page(self) -> Page:
        run = self.resource
        return [
            field("Phase", run.phase),
            field("Message", run.summary),
            field("Stable Version", run.spec.stable),
            field("Latest Version", run.spec.latest),
            *section("Metrics", _run_metrics(run, self.now)),
        ]


class AnalysisTemplateView(View[AnalysisTemplate]):
    def status(self) -> Json:
        return {}

    def row(self) -> tuple[Cells, Cells]:
        spec = self.resource.spec
        return {"METRICS": ",".join(metric.name for metric in spec.metrics)}, {
            "PROVIDERS": ",".join(map(_provider, spec.metrics)),
            "ARGS": ",".join(argument.name for argument in spec.args),
        }

    def page(self) -> Page:
        spec = self.resource.spec
        metrics = [line for each in spec.metrics for line in section(each.name, _metric(each))]
        return [
            *listed("Args", map(_argument, spec.args)),
            *optional("Templates", ", ".join(ref.template_name for ref in spec.templates)),
            *optional("Dry Run", ", ".join(rule.metric_name for rule in spec.dry_run)),
            *section("Metrics", metrics),
        ]


def _phase(run: AnalysisRun, check: Check, progress: Progress) -> Phase:
    if outcome := progress.outcome(check):
        return outcome.verdict
    if run.phase == "Running":
        return "Running"
    return "Successful" if progress.successful else "Inconclusive"


def _result(run: AnalysisRun, check: Check, progress: Progress) -> Json:
    return {
        "name": check.name,
        "phase": _phase(run, check, progress),
        "dryRun": check.dry_run,
        "count": progress.counted,
        "successful": progress.successful,
        "failed": progress.failed,
        "inconclusive": progress.inconclusive,
        "error": progress.errors,
        "consecutiveError": progress.errors_in_a_row,
        "consecutiveSuccess": progress.successes_in_a_row,
        "measurements": [_measurement(each) for each in progress.measurements],
    }


def _measurement(measurement: Measurement) -> Json:
    return without_blanks(
        {
            "phase": measurement.verdict,
            "finishedAt": timestamp(measurement.time),
            "value": measurement.value,
            "message": measurement.message,
            "comparison": codec.plain(measurement.comparison),
        }
    )


def _run_metrics(run: AnalysisRun, now: Instant) -> Page:
    lines: Page = []
    for check, progress in run.metric_progress:
        rows = (
            (each.verdict, age(now - each.time), each.message) for each in progress.measurements
        )
        tally = (
            f"{progress.successful} successful / {progress.failed} failed / "
            f"{progress.inconclusive} inconclusive / {progress.errors} error"
        )
        lines += section(
            check.name,
            [
                field("Phase", _phase(run, check, progress)),
                *optional("Dry Run", check.dry_run),
                *_metric(check),
                field("Results", tally),
                *optional("Waiting", progress.waiting and progress.waiting.message),
                *table("Measurements", ("Phase", "Age", "Message"), rows),
            ],
        )
    return lines


def _provider(metric: Metric | Check) -> str:
    return next(name for name, given in asdict(metric.provider).items() if given)


def _metric(metric: Metric | Check) -> Page:
    prometheus, web = metric.provider.prometheus, metric.provider.web
    return [
        field("Provider", _provider(metric)),
        *optional("Query", prometheus and " ".join(prometheus.query.split())),
        *optional("URL", web and web.url),
        *optional("Success Condition", metric.success_condition.strip()),
        *optional("Failure Condition", metric.failure_condition.strip()),
        *optional("Count", metric.count),
        *optional("Failure Limit", metric.failure_limit),
    ]


def _argument(argument: Argument) -> str:
    source = argument.value_from
    if source is None:
        return argument.name if argument.value is None else f"{argument.name}={argument.value}"
    if secret := source.secret_key_ref:
        return f"{argument.name} (the key {secret.key} of Secret/{secret.name})"
    if source.field_ref:
        return f"{argument.name} (the Rollout's {source.field_ref.field_path})"
    return f"{argument.name} (the hash of the {source.pod_template_hash_value} version)"
