"""`autoscale.redis`: a MetricSource for the queue, and the metric that an autoscaler reads."""

from base64 import b64encode

from tidelog.shared.dialects.compose.nodes import check_fields, each_entry, node_of
from tidelog.shared.dialects.compose.translation import Fields, Translation, given
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds.metric_source import has_credentials
from tidelog.shared.manifests.values import read, refusal, text

_PLAIN = ("address", "list", "stream", "group", "count", "database", "tls", "insecure")
_CREDENTIALS = ("username", "password")


def queue_address(autoscale: Place) -> str:
    """The `host:port` that the source connects to, which a service of that name has to open."""
    address = autoscale["redis"]["address"].text.rpartition("@")[2].rpartition("://")[2]
    host, _, port = address.partition("/")[0].partition(":")
    return f"{host}:{port or 6379}" if host else ""


def add_queue(service: str, autoscale: Place, into: Translation) -> Fields:
    at, name = autoscale["redis"], f"{service}-queue"
    check_fields(at, (*_PLAIN, *_CREDENTIALS))
    if not autoscale["perPod"].given:
        raise refusal(autoscale, "needs `perPod`, the number of waiting jobs for each pod")
    fields = {key: place for key, place in each_entry(at).items() if place.given}
    hidden = {key: fields.pop(key) for key in _CREDENTIALS if key in fields}
    if node_of(at["address"]).secret or has_credentials(at["address"].text):
        hidden["address"] = fields.pop("address", at["address"])
    if hidden:
        data = {key: b64encode(read(p, text).encode()).decode() for key, p in hidden.items()}
        into.add("Secret", name, at, data=data)
    # Metrics are in no namespace, and another project may have a service of the same name.
    dimensions = {"namespace": into.namespace}
    spec = given(
        valueFrom={key: {"secretKeyRef": {"name": name, "key": key}} for key in hidden},
        dimensions=dimensions,
        interval="1s",
    )
    spec["redis"] = {key: place for key, place in fields.items() if key in _PLAIN}
    into.add("MetricSource", name, at, spec=spec)
    metric = {"name": name, "selector": {"matchLabels": dimensions}}
    goal = {"type": "AverageValue", "averageValue": autoscale["perPod"]}
    return {"type": "External", "external": {"metric": metric, "target": goal}}
