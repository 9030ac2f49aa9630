"""A metric that Tidelog fetches from outside."""

from tidelog.shared.model.base import Labels, Resource, Seconds, Spec, Target, Value
from tidelog.shared.model.common.series import SeriesName


class PromQuery(Value):
    address: str
    query: str
    insecure: bool = False
    """Accept any certificate."""


class ConsumerDepth(Value):
    stream: str
    consumer: str
    url: str | None = None
    """With none, Tidelog's own NATS."""


class MetricSourceSpec(Spec):
    """It has one of `prometheus` and `jet_stream`."""

    prometheus: PromQuery | None = None
    jet_stream: ConsumerDepth | None = None
    secret_name: str | None = None
    interval: Seconds = 5
    metric_name: str | None = None
    """With none, the resource's own name."""
    namespace: str = "default"
    """The metric's namespace, not the resource's."""
    dimensions: Labels = {}
    unit: str | None = None


class MetricSource(Resource, kw_only=True):
    spec: MetricSourceSpec

    @property
    def series(self) -> SeriesName:
        """A query's labels add dimensions to it."""
        spec = self.spec
        return SeriesName(spec.namespace, spec.metric_name or self.name, spec.dimensions, spec.unit)

    def uses(self) -> tuple[Target, ...]:
        return (Target("Secret", self.spec.secret_name),) if self.spec.secret_name else ()
