"""MetricSource."""

from typing import Self
from urllib.parse import urlsplit

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds.alarm import dimensions, metric_text
from tidelog.shared.manifests.metadata import Body, dns_name
from tidelog.shared.manifests.struct_reader import rules
from tidelog.shared.manifests.values import Reader, duration, matching, text
from tidelog.shared.messages.samples import is_built_in
from tidelog.shared.model.alarms.metric_source import ConsumerDepth, MetricSourceSpec, PromQuery


class MetricSource(Body):
    spec: MetricSourceSpec

    def to_spec(self) -> MetricSourceSpec:
        return self.spec

    @classmethod
    def from_spec(cls, spec: MetricSourceSpec) -> Self:
        return cls(spec)


def _url(*schemes: str) -> Reader[str]:
    """Errors never quote the URL, because it may hold a password."""

    def reader(at: Place) -> str:
        if "@" in text(at):
            raise ValueError("holds credentials, which the log would keep. Use secretName")
        try:
            parts = urlsplit(at.text)
            is_url = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            is_url = False
        if not is_url:
            raise ValueError(f"is not a URL. Write {' or '.join(f'{s}://HOST' for s in schemes)}")
        return at.text

    return reader


def _interval(at: Place) -> float:
    if not 1 <= (seconds := duration(at)) <= 600:
        raise ValueError("is not allowed. Write from 1s to 10m")
    return seconds


def _check_source(spec: MetricSourceSpec, at: Place) -> None:
    if (spec.prometheus is None) == (spec.jet_stream is None):
        raise ValueError("must have just one of prometheus and jetStream")
    if spec.jet_stream and spec.jet_stream.url is None and spec.secret_name:
        at["secretName"].error("is for another NATS. Give jetStream a url, or remove this")
    if is_built_in(spec.namespace):
        at["namespace"].error("is for the series that Tidelog measures itself. Choose another")


_nats_name = matching(
    r"(?:(?![.*>/\\])[!-~]){1,255}", "a name with no space and none of . * > / \\"
)

rules(PromQuery, {"address": _url("http", "https"), "query": matching(r"(?s)\s*\S.*", "PromQL")})
rules(ConsumerDepth, {"stream": _nats_name, "consumer": _nats_name, "url": _url("nats", "tls")})
rules(
    MetricSourceSpec,
    {
        "secretName": dns_name,
        "interval": _interval,
        "metricName": metric_text,
        "namespace": metric_text,
        "dimensions": dimensions,
        "unit": metric_text,
    },
    finish=_check_source,
)
