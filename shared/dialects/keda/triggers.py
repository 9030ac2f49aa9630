"""What each of KEDA's triggers measures, as the fields of a MetricSource."""

from collections.abc import Callable
from dataclasses import dataclass

from tidelog.shared.dialects.keda.gjson import json_path
from tidelog.shared.dialects.keda.parameters import Parameters
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import choice, integer, number, read, refusal, text

_ANY_BACKLOG = 1e12
"""A target that no queue reaches, so that any backlog asks for one pod."""


@dataclass(frozen=True)
class Measure:
    source: Fields
    target: float
    activation: float = 0
    only_wakes: bool = False
    """It matters only if the workload can scale to zero."""


def _target(at: Place, default: float | None = None) -> float:
    if not at.given:
        if default is None:
            raise refusal(at, "is required. Add it")
        return default
    if not 0 < (value := read(at, number)) <= _ANY_BACKLOG:
        raise refusal(at, "is not allowed. Write a target above 0, and at most 1e12")
    return value


def _activation(at: Place) -> float:
    return read(at, number) if at.given else 0


def _option(at: Place, *options: str, unsupported: tuple[str, ...] = ()) -> str:
    """The first is the default."""
    return read(at, choice(*options, unsupported=unsupported)) if at.given else options[0]


def _redis_connection(given: Parameters) -> Fields:
    def has(name: str) -> bool:
        return given[name].given or given[f"{name}FromEnv"].given or name in given.authentication

    address: Place | str = ""
    if has("address") or not has("host"):
        address = given.address("address")
    elif given["host"].text and given["port"].text:
        address = given["host"].with_value(f"{given['host'].text}:{given['port'].text}")
    else:
        given.refer("host", "host")
        given.refer("port", "port")
    given.refer("username", "username")
    given.refer("password", "password")
    if "tls" in given.authentication:
        raise refusal(given.at, 'has `tls` in its authentication. Write enableTLS: "true" here')
    return {
        "address": address,
        "database": given["databaseIndex"],
        "tls": given.flag("enableTLS"),
        "insecure": given.flag("unsafeSsl"),
    }


def _redis(given: Parameters) -> list[Measure]:
    queue = _redis_connection(given) | {"list": given.required("listName")}
    target = _target(given["listLength"], 5)
    return [Measure({"redis": queue}, target, _activation(given["activationListLength"]))]


def _redis_streams(given: Parameters) -> list[Measure]:
    queue = _redis_connection(given) | {"stream": given.required("stream")}
    group, lag = given["consumerGroup"], given["lagCount"]
    if not group.given:
        target = _target(given["streamLength"], 5)
    elif lag.text not in {"", "0"}:
        queue, target = queue | {"group": group, "count": "waiting"}, _target(lag)
    else:
        queue |= {"group": group, "count": "unacknowledged"}
        target = _target(given["pendingEntriesCount"], 5)
    return [Measure({"redis": queue}, target, _activation(given["activationLagCount"]))]


def _nats_jetstream(given: Parameters) -> list[Measure]:
    endpoint, is_https = given.address("natsServerMonitoringEndpoint"), given.flag("useHttps")
    consumer: Fields = {"stream": given.required("stream"), "consumer": given.required("consumer")}
    if isinstance(endpoint, Place):
        consumer["url"] = endpoint.with_value(f"http{'s' * is_https}://{endpoint.text}")
    elif is_https:
        raise refusal(given["useHttps"], "needs the endpoint in this metadata. Move it here")
    written = [at for at in (given["accountID"], given["account"]) if at.given]
    if written:
        consumer["account"] = written[0]
    elif not (given.refer("accountID", "account") or given.refer("account", "account")):
        consumer["account"] = "$G"
    if _option(given["lagStrategy"], "all", "pending") == "pending":
        consumer["count"] = "waiting"
    target = _target(given["lagThreshold"], 10)
    return [Measure({"jetStream": consumer}, target, _activation(given["activationLagThreshold"]))]


def _rabbitmq(given: Parameters) -> list[Measure]:
    protocol = _option(given["protocol"], "auto", "http", "amqp")
    advice = "Give the management API as host, such as http://rabbitmq:15672, with protocol: http"
    if protocol == "amqp" or given["host"].text.startswith("amqp"):
        at = given["protocol" if protocol == "amqp" else "host"]
        raise refusal(at, f"is AMQP, which is not supported. {advice}")
    queue: Fields = {"url": given.address("host"), "queue": given.required("queueName")}
    if protocol == "auto" and not given["host"].given:
        given.at.warn(f"works only if its host is not AMQP. {advice}")
    if given["vhostName"].given:
        queue["vhost"] = given["vhostName"]
    else:
        given.refer("vhostName", "vhost")
    given.refer("username", "username")
    given.refer("password", "password")
    given.accept("pageSize", "operation")
    if given.flag("useRegex"):
        queue["combine"] = _option(given["operation"], "sum", "max", "avg")
    queue["insecure"] = given.flag("unsafeSsl")
    queue["count"] = "waiting" if given.flag("excludeUnacknowledged") else "all"
    others = ("DeliverGetRate", "PublishedToDeliveredRatio", "ExpectedQueueConsumptionTime")
    mode = _option(given["mode"], "QueueLength", "MessageRate", unsupported=others)
    target = _target(given["value"]) if given["mode"].given else _target(given["queueLength"], 20)
    activation = _activation(given["activationValue"])
    if mode == "QueueLength":
        return [Measure({"rabbitmq": queue}, target, activation)]
    return [
        Measure({"rabbitmq": queue | {"count": "publishRate"}}, target, activation),
        Measure({"rabbitmq": queue}, _ANY_BACKLOG, activation, only_wakes=True),
    ]


def _authenticate(given: Parameters, at: Place, token: str, **others: str) -> None:
    """`others` has the key in `valueFrom` for each further mode, which is also its parameter."""
    for mode in filter(None, read(at, text).replace(" ", "").split(",") if at.given else ()):
        options = choice("basic", "bearer", *others, unsupported=("tls", "custom", "oauth"))
        if read(at.with_value(mode), options) == "basic":
            given.credential("username", "username")
            given.refer("password", "password")
        elif mode == "bearer":
            given.credential(token, "token")
        else:
            given.credential(mode, others[mode])


def _prometheus(given: Parameters) -> list[Measure]:
    query = {
        "address": given.address("serverAddress"),
        "query": given.required("query"),
        "insecure": given.flag("unsafeSsl"),
    }
    _authenticate(given, given["authModes"], "bearerToken")
    for name, where in (("customHeaders", "header"), ("queryParameters", "query")):
        for pair in read(given[name], text).split(",") if given[name].given else ():
            key, equals, value = pair.partition("=")
            if not equals:
                raise refusal(given[name], "is not valid. Write NAME=VALUE, with commas between")
            given.hide(f"{where}.{key.strip()}", value)
    given.refer("namespace", "query.namespace")
    given.accept("metricName")
    if given.flag("ignoreNullValues"):
        given["ignoreNullValues"].warn(
            "is ignored: an empty result is an error, never 0. End the query with `or vector(0)`"
        )
    target = _target(given["threshold"])
    return [Measure({"prometheus": query}, target, _activation(given["activationThreshold"]))]


def _metrics_api(given: Parameters) -> list[Measure]:
    _option(given["format"], "json", unsupported=("xml", "yaml", "prometheus"))
    if given.flag("aggregateFromKubeServiceEndpoints"):
        raise refusal(
            given["aggregateFromKubeServiceEndpoints"],
            "is not supported. Have the pods scraped, and scale on a Pods metric",
        )
    location = given.required("valueLocation")
    page = {
        "url": given.address("url"),
        "jsonPath": location.with_value(read(location, json_path)),
        "insecure": given.flag("unsafeSsl"),
    }
    where = _option(given["method"], "header", "query")
    name = given["keyParamName"].text or {"header": "X-API-KEY", "query": "api_key"}[where]
    modes = given["authModes"] if given["authModes"].given else given["authMode"]
    _authenticate(given, modes, "token", apiKey=f"{where}.{name}")
    target = _target(given["targetValue"])
    return [Measure({"http": page}, target, _activation(given["activationTargetValue"]))]


def _cron(given: Parameters) -> list[Measure]:
    window = {
        "start": given.required("start"),
        "end": given.required("end"),
        "timeZone": given.required("timezone"),
        "value": read(given.required("desiredReplicas"), integer()),
    }
    return [Measure({"cron": window}, 1)]


TRIGGERS: dict[str, Callable[[Parameters], list[Measure]]] = {
    "cron": _cron,
    "metrics-api": _metrics_api,
    "nats-jetstream": _nats_jetstream,
    "prometheus": _prometheus,
    "rabbitmq": _rabbitmq,
    "redis": _redis,
    "redis-streams": _redis_streams,
}
