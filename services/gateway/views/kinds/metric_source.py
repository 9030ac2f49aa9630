"""MetricSource."""

from tidelog.services.gateway.views.page import Page, field, listed, optional
from tidelog.services.gateway.views.view import Cells, Json, View
from tidelog.shared.model.alarms.metric_source import MetricSource
from tidelog.shared.model.common.formatting import duration


class MetricSourceView(View[MetricSource]):
    def status(self) -> Json:
        return {}

    def row(self) -> tuple[Cells, Cells]:
        source = self.resource
        spec = source.spec
        kind = "Prometheus" if spec.prometheus else "JetStream"
        shown = {"TYPE": kind, "METRIC": source.series, "INTERVAL": duration(spec.interval)}
        return shown, {"SERVER": _server(source)}

    def page(self) -> Page:
        source = self.resource
        spec, queue = source.spec, source.spec.jet_stream
        return [
            field("Metric", source.series),
            *optional("Unit", spec.unit),
            field("Server", _server(source)),
            *(listed("Query", spec.prometheus.query.splitlines()) if spec.prometheus else ()),
            *([field("Stream", queue.stream), field("Consumer", queue.consumer)] if queue else ()),
            *optional("Secret", spec.secret_name),
            field("Interval", duration(spec.interval)),
        ]


def _server(source: MetricSource) -> str:
    spec = source.spec
    if spec.prometheus:
        return spec.prometheus.address
    if spec.jet_stream and spec.jet_stream.url:
        return spec.jet_stream.url
    return "Tidelog's own NATS"
