"""MetricSources. Their series are in no namespace of resources, so two can share one."""

from collections.abc import Iterator

from tidelog.services.registry.kinds.base import KindRules
from tidelog.services.registry.plan import Finding, Plan
from tidelog.shared.model.alarms.metric_source import MetricSource, MetricSourceSpec
from tidelog.shared.model.document import Document


class MetricSourceRules(KindRules[MetricSource, MetricSourceSpec]):
    def warnings(self, plan: Plan, document: Document, spec: MetricSourceSpec) -> Iterator[Finding]:
        series = spec.series(document.name)
        staying = [each for each in plan.world.all(MetricSource) if each.uid not in plan.replaced]
        others: list[MetricSource | Document] = [*staying, *plan.documents]
        for other in others:
            if (
                other is not document
                and isinstance(other.spec, MetricSourceSpec)
                and other.spec.series(other.name) == series
            ):
                problem = (
                    f"MetricSource/{other.name} in {other.namespace} also publishes {series}, so "
                    "their values will mix. Give one of them another metricName"
                )
                yield "spec.metricName", problem
                return
