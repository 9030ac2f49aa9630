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
        spec, depth = source.spec, source.spec.jet_stream
        return [
            field("Metric", source.series),
            *optional("Unit", spec.unit),
            field("Server", _server(source)),
            *(listed("Query", spec.prometheus.query.splitlines()) if spec.prometheus else ()),
            *([field("Stream", depth.stream), field("Consumer", depth.consumer)] if depth else ()),
            *optional("Secret", spec.secret_name),
            field("Interval", duration(spec.interval)),
        ]


def _server(source: MetricSource) -> str:
    spec = source.spec
    url = spec.prometheus.address if spec.prometheus else spec.jet_stream and spec.jet_stream.url
    return url or "Tidelog's own NATS"
