"""`x-tidelog`: what Compose has no words for."""

from tidelog.shared.dialects.compose.forecast import add_forecasts
from tidelog.shared.dialects.compose.nodes import check_fields, each_item, part_of
from tidelog.shared.dialects.compose.notify import add_notification
from tidelog.shared.dialects.compose.queue import add_queue
from tidelog.shared.dialects.compose.translation import Fields, Translation, given
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import boolean, integer, optional, read, refusal, text
from tidelog.shared.model.network.ingress_annotations import SSL_REDIRECT

_FOR_SERVERS = ("hosts", "canary", "autoscale")
_FOR_SERVICES = (*_FOR_SERVERS, "schedule", "job")
# Without --acme there is no certificate, so plain HTTP has to go on working.
_INGRESS_ANNOTATIONS = {"kubernetes.io/tls-acme": "true", SSL_REDIRECT: "false"}


def add_project(at: Place, into: Translation) -> None:
    check_fields(at, ("notify", *_FOR_SERVICES))
    for key in _FOR_SERVICES:
        if at[key].given:
            at[key].error("is for one service. Move it to that service's own `x-tidelog`")
    add_notification(at["notify"], into)


def check_service(at: Place, *, is_job: bool) -> None:
    check_fields(at, ("notify", *_FOR_SERVICES))
    if at["notify"].given:
        at["notify"].error("is for the whole project. Move it to an `x-tidelog` at the top level")
    autoscale = at["autoscale"]
    check_fields(autoscale, ("min", "max", "cpu", "requests", "redis", "perPod", "forecast"))
    if autoscale["perPod"].given and not autoscale["redis"].given:
        autoscale["perPod"].error("is for a queue. Add `redis`, or remove this")
    if at["schedule"].given and is_job:
        at["schedule"].error("is for a service that is not also a job, or awaited as one")
    for key in _FOR_SERVERS:
        if at[key].given and (is_job or at["schedule"].given):
            raise refusal(at[key], "is for a service that keeps running, and this is a job")


def http_users(at: Place) -> list[Place]:
    """The fields that need the service to have an HTTP port."""
    percentage = [at["canary"]] if at["canary"].text else []
    return [*percentage, *(p for p in (at["hosts"], at["autoscale"]["requests"]) if p.given)]


def _percentage(at: Place, maximum: int) -> int:
    return read(part_of(at, read(at, text).removesuffix("%")), integer(1, maximum))


def canary_steps(at: Place) -> Place | list[Fields]:
    if isinstance(at.node.value, list):
        return at
    return [{"setWeight": _percentage(at, 99)}, {"analysis": {"tidelog": {"lowTraffic": {}}}}]


def add_ingress(name: str, at: Place, service: str, port: int, into: Translation) -> None:
    backend = {"service": {"name": service, "port": {"number": port}}}
    rules, hosts = [], {}
    for item in [at] if at.text else each_item(at):
        if "://" in read(item, text):
            raise refusal(item, "is a URL. Write only the host, and a path if it needs one")
        host, _, path = item.text.partition("/")
        hosts[host] = part_of(item, host)
        route = {"path": part_of(item, f"/{path}"), "pathType": "Prefix", "backend": backend}
        rules.append({"host": hosts[host], "http": {"paths": [route]}})
    spec = {"rules": rules, "tls": [{"hosts": list(hosts.values()), "secretName": f"{name}-tls"}]}
    into.add("Ingress", name, at, metadata={"annotations": _INGRESS_ANNOTATIONS}, spec=spec)


def add_autoscaler(target: Fields, at: Place, into: Translation, *, reserves_cpu: bool) -> None:
    metrics: list[Fields] = []
    if at["cpu"].given:
        percent = _percentage(at["cpu"], 10_000)
        goal: Fields = {"type": "Utilization", "averageUtilization": percent}
        if not reserves_cpu:
            goal = {"type": "AverageValue", "averageValue": f"{percent * 10}m"}
        metrics.append({"type": "Resource", "resource": {"name": "cpu", "target": goal}})
    if at["requests"].given:
        goal = {"type": "AverageValue", "averageValue": at["requests"]}
        pods = {"metric": {"name": "requests_per_second"}, "target": goal}
        metrics.append({"type": "Pods", "pods": pods})
    if at["redis"].given:
        metrics.append(add_queue(target["name"], at, into))
    if not at["max"].given or not metrics:
        raise refusal(
            at, "needs `max`, and `cpu`, `requests` or `redis`. Write {max: 10, cpu: 60%}"
        )
    spec = given(scaleTargetRef=target, maxReplicas=at["max"], metrics=metrics)
    spec["minReplicas"] = at["min"] if at["min"].given else 1
    if optional(at["forecast"], boolean):
        add_forecasts(spec, at, into)
    else:
        into.add("HorizontalPodAutoscaler", target["name"], at, spec=spec)
