"""MetricSource."""

import re
from functools import partial

from tidelog.shared.analysis import jsonpath
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.kinds.alarm import dimensions, metric_text
from tidelog.shared.manifests.kinds.scheduled_action import checked_cron, time_zone
from tidelog.shared.manifests.metadata import SpecBody, dns_name
from tidelog.shared.manifests.struct_reader import read_struct, refused, rules
from tidelog.shared.manifests.values import (
    Reader,
    duration,
    integer,
    is_url,
    map_of,
    matching,
    text,
)
from tidelog.shared.messages.samples import is_built_in
from tidelog.shared.model.alarms.metric_source import (
    ConsumerDepth,
    CronWindow,
    Fallback,
    JsonNumber,
    MetricSourceSpec,
    PromQuery,
    RabbitQueue,
    RedisQueue,
    ValueFrom,
)
from tidelog.shared.model.common import cron

_CREDENTIALS = re.compile(
    r"(?i)@|[?&](?:key|sig|[^=&]{0,40}(?:token|secret|password|api.?key|auth|signature))="
)
_VALUE_NAMES = re.compile(
    r"address|host|port|vhost|account|username|password|token|(?:header|query)\.[-.\w\[\]]{1,100}",
    re.ASCII,
)
_CREDENTIALS_ADVICE = "Put it in a Secret, and give secretName"


class MetricSource(SpecBody):
    spec: MetricSourceSpec


def has_credentials(url: str) -> bool:
    return bool(_CREDENTIALS.search(url))


def _url(*schemes: str, default_scheme: str = "") -> Reader[str]:
    """Errors never quote the URL, because it may hold a password."""

    def reader(at: Place) -> str:
        if has_credentials(text(at)):
            raise ValueError(
                "holds credentials, which the log would keep. Use secretName or valueFrom"
            )
        url = at.text if "://" in at.text else f"{default_scheme}://{at.text}"
        if at.text and not is_url(url, schemes):
            forms = ["HOST:PORT"] * bool(default_scheme) + [f"{s}://HOST" for s in schemes]
            raise ValueError(f"is not a URL. Write {' or '.join(forms)}")
        return at.text

    return reader


def _interval(at: Place) -> float:
    if not 1 <= (seconds := duration(at)) <= 600:
        raise ValueError("is not allowed. Write from 1s to 10m")
    return seconds


def _json_path(at: Place) -> str:
    jsonpath.parse(text(at))
    return at.text


def _cron(at: Place) -> str:
    return checked_cron(cron.from_kubernetes(text(at)), at)


def _value_from(name: str, at: Place) -> ValueFrom:
    if not _VALUE_NAMES.fullmatch(name):
        raise ValueError(
            "is not a value that a source takes. Write address, host, port, vhost, account, "
            "username, password, token, header.NAME or query.NAME"
        )
    found = read_struct(ValueFrom, at)
    if sum(map(bool, (found.secret_key_ref, found.config_map_key_ref, found.env_ref))) != 1:
        raise ValueError("must have just one of secretKeyRef, configMapKeyRef and envRef")
    return found


def _check_redis(queue: RedisQueue, at: Place) -> None:
    if (queue.list is None) == (queue.stream is None):
        raise ValueError("must have just one of list and stream")
    if queue.group and not queue.stream:
        at["group"].error("is for a stream. Remove it")
    if queue.count != "all" and not queue.group:
        at["count"].error("is for a stream's group. Add group, or remove this")


def _check_window(window: CronWindow, at: Place) -> None:
    if window.start == window.end:
        at["end"].error("is the same as start. Move it later")


def _check_source(spec: MetricSourceSpec, at: Place) -> None:
    if len(spec.queries) != 1:
        raise ValueError(
            "must have just one of redis, http, prometheus, jetStream, rabbitmq and cron"
        )
    if not (spec.address or spec.cron or spec.value_from.keys() & {"address", "host"}):
        if not spec.jet_stream:
            kind = next(k for k in ("redis", "http", "prometheus", "rabbitmq") if at[k].given)
            at[kind].error(
                f"needs {'a url' if spec.http or spec.rabbitmq else 'an address'}. Add it"
            )
        elif spec.secret_name:
            at["secretName"].error("is for another NATS. Give jetStream a url, or remove this")
    if is_built_in(spec.namespace):
        at["namespace"].error("is for the series that Tidelog measures itself. Choose another")


_nats_name = matching(
    r"(?:(?![.*>/\\])[!-~]){1,255}", "a name with no space and none of . * > / \\"
)
_name = matching(r"[^\x00-\x1f]{1,1024}", "a name of 1 to 1,024 characters")
_http_url = _url("http", "https")
_rules = partial(rules, others=refused("username password token", _CREDENTIALS_ADVICE))

_rules(PromQuery, {"address": _http_url, "query": matching(r"(?s)\s*\S.*", "PromQL")})
_rules(
    ConsumerDepth,
    {"stream": _nats_name, "consumer": _nats_name, "url": _url("nats", "tls", "http", "https")},
)
_rules(
    RedisQueue,
    {"address": _url("redis", "rediss", default_scheme="redis")}
    | dict.fromkeys(("list", "stream", "group"), _name),
    finish=_check_redis,
)
_rules(JsonNumber, {"url": _http_url, "jsonPath": _json_path})
_rules(RabbitQueue, {"url": _http_url, "queue": _name})
rules(CronWindow, {"start": _cron, "end": _cron, "timeZone": time_zone}, finish=_check_window)
rules(Fallback, {"failureThreshold": integer(0)})
rules(
    MetricSourceSpec,
    {
        "secretName": dns_name,
        "interval": _interval,
        "metricName": metric_text,
        "namespace": metric_text,
        "dimensions": dimensions,
        "unit": metric_text,
        "valueFrom": map_of(_value_from),
    },
    finish=_check_source,
)
