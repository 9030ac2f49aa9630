"""MetricSource."""

from tidelog.services.gateway.views.page import Page, field, listed, optional
from tidelog.services.gateway.views.view import Cells, Json, View
from tidelog.shared.model.alarms import metric_source as model
from tidelog.shared.model.common.formatting import count, duration, in_full

_TYPES = {
    model.PromQuery: "Prometheus",
    model.ConsumerDepth: "JetStream",
    model.RedisQueue: "Redis",
    model.JsonNumber: "HTTP",
    model.RabbitQueue: "RabbitMQ",
    model.CronWindow: "Cron",
}


class MetricSourceView(View[model.MetricSource]):
    def status(self) -> Json:
        return {}

    def row(self) -> tuple[Cells, Cells]:
        source = self.resource
        spec = source.spec
        kind = _TYPES[type(spec.queries[0])]
        shown = {"TYPE": kind, "METRIC": source.series, "INTERVAL": duration(spec.interval)}
        return shown, {"SERVER": _server(spec)}

    def page(self) -> Page:
        spec = self.resource.spec
        origins = [f"{name}: {_origin(where)}" for name, where in spec.value_from.items()]
        return [
            field("Metric", self.resource.series),
            *optional("Unit", spec.unit),
            *optional("Server", _server(spec)),
            *_query(spec.queries[0]),
            *optional("Secret", spec.secret_name),
            *(listed("Values From", origins) if origins else ()),
            *optional("Fallback", _fallback(spec.fallback) if spec.fallback else None),
            field("Interval", duration(spec.interval)),
        ]


def _server(spec: model.MetricSourceSpec) -> str | None:
    if where := spec.value_from.get("host") or spec.value_from.get("address"):
        return f"from {_origin(where)}"
    return spec.address or ("Tidelog's own NATS" if spec.jet_stream else None)


def _origin(where: model.ValueFrom) -> str:
    if where.env_ref:
        return f"the variable {where.env_ref.name} of {where.env_ref.workload}"
    ref = where.secret_key_ref or where.config_map_key_ref
    assert ref
    return f"the key {ref.key} of {'Secret' if where.secret_key_ref else 'ConfigMap'}/{ref.name}"


def _fallback(fallback: model.Fallback) -> str:
    failures = count(fallback.failure_threshold, "failed poll")
    return f"{in_full(fallback.value)}, after more than {failures}"


def _query(query: model.Query) -> Page:
    shown: dict[str, str | None]
    match query:
        case model.PromQuery():
            return listed("Query", query.query.splitlines())
        case model.JsonNumber():
            return [field("JSON Path", query.json_path)]
        case model.CronWindow():
            window = f"from '{query.start}' to '{query.end}', in {query.time_zone}"
            return [field("Value", f"{query.value:g} {window}")]
        case model.ConsumerDepth():
            shown = {"Stream": query.stream, "Consumer": query.consumer, "Account": query.account}
        case model.RedisQueue():
            shown = {"List": query.list, "Stream": query.stream, "Group": query.group}
        case model.RabbitQueue():
            shown = {"Queue": query.queue, "Virtual Host": query.vhost, "Combine": query.combine}
    shown["Count"] = None if query.count == "all" else query.count
    return [line for name, value in shown.items() for line in optional(name, value)]
