"""Finds what in a spec is privileged: what reaches the host, or another namespace.

It reads specs after translation, so manifests, Compose files, templates and AWS's calls all meet
the same checks.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from msgspec import NODEFAULT, Struct, structs

from tidelog.services.gateway.access.caller import namespace_of
from tidelog.services.gateway.access.fields import ALLOWED, ALLOWED_ANNOTATIONS, CALLS_OUT, REFUSED
from tidelog.services.registry.plan import Finding
from tidelog.shared.dialects.compose.translation import resource_name
from tidelog.shared.messages.samples import OWN_NAMESPACE, with_namespace
from tidelog.shared.model.alarms.alarm import AlarmSpec
from tidelog.shared.model.alarms.metric_source import MetricSourceSpec
from tidelog.shared.model.analysis.providers import Prometheus, Web
from tidelog.shared.model.base import Resource
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod_template import DOCKER_NETWORK, Container, PodMetadata
from tidelog.shared.model.compute.security_context import Capabilities, SeccompProfile
from tidelog.shared.model.document import Document
from tidelog.shared.model.network.ingress import IngressRule
from tidelog.shared.model.network.service import ServicePort, ServiceSpec
from tidelog.shared.model.scaling.forecast import ForecastConfiguration
from tidelog.shared.model.scaling.metric_targets import MetricTarget
from tidelog.shared.model.scaling.policy import CustomizedMetric
from tidelog.shared.model.storage.claim import ClaimSpec
from tidelog.shared.model.world import World

_FIXED_SERVER = re.compile(r"https?://[^{/?#]+(?:[/?#]|$)")
_UNLISTED = "a setting that only an admin may use"


@dataclass(frozen=True)
class Context:
    world: World
    namespace: str
    reserved_ports: frozenset[int] = frozenset()
    """Tidelog's own. A Service on one would be sent credentials while its owner restarts."""
    documents: tuple[Document, ...] = ()
    """What the same command applies."""
    trusts_servers: bool = False
    """Whether an analysis may call the servers that an admin has named in it."""

    def with_trusted_servers(self) -> "Context":
        return replace(self, trusts_servers=True)


def privileges(context: Context, value: object, path: str = "spec") -> Iterator[Finding]:
    """Each privileged field, and what it asks for."""
    for at, struct in structs_in(value, path):
        name = type(struct).__name__
        if name not in ALLOWED:
            yield at, REFUSED.get(name, _UNLISTED)
            return
        for field, key, given in _given_fields(struct):
            if field not in ALLOWED[name] and not (context.trusts_servers and _is_fixed(given)):
                yield f"{at}.{key}", REFUSED.get(f"{name}.{field}", _UNLISTED)
        if check := _CHECKS.get(type(struct)):
            yield from ((f"{at}.{key}", what) for key, what in check(context, struct))


def structs_in(
    value: object, path: str = "", *, allowed_only: bool = True
) -> Iterator[tuple[str, Struct]]:
    """Every struct in a value, with its path. By default it stops at a field that is refused."""
    if isinstance(value, Struct):
        yield path, value
        allowed = ALLOWED.get(type(value).__name__, frozenset())
        parts = [
            (f"{path}.{key}", given)
            for field, key, given in _given_fields(value)
            if field in allowed or not allowed_only
        ]
    elif isinstance(value, tuple | list):
        parts = [(f"{path}[{index}]", each) for index, each in enumerate(value)]
    elif isinstance(value, dict):
        parts = [(f"{path}.{key}", each) for key, each in value.items()]
    else:
        return
    for at, part in parts:
        yield from structs_in(part, at, allowed_only=allowed_only)


def annotation_privileges(annotations: Mapping[str, object]) -> Iterator[str]:
    for key in annotations:
        if key == DOCKER_NETWORK:
            yield f"another Docker network ({key})"
        elif key.startswith("tidelog.io/") and key not in ALLOWED_ANNOTATIONS:
            yield f"{_UNLISTED} ({key})"


def _given_fields(struct: Struct) -> Iterator[tuple[str, str, Any]]:
    """The name, the manifest's key and the value of each field that does not have its default."""
    for name, key, default in _defaults(type(struct)):
        if (value := getattr(struct, name)) != default:
            yield name, key, value


@cache
def _defaults(cls: type[Struct]) -> list[tuple[str, str, object]]:
    return [
        (
            f.name,
            f.encode_name,
            f.default if f.default_factory is NODEFAULT else f.default_factory(),
        )
        for f in structs.fields(cls)
    ]


def _is_fixed(provider: object) -> bool:
    """Whether it is an analysis's request, to servers that no argument can change."""
    if not isinstance(provider, Prometheus | Web):
        return False
    urls = [provider.address if isinstance(provider, Prometheus) else provider.url]
    if oauth2 := provider.authentication.oauth2:
        urls.append(oauth2.token_url)
    return all(map(_FIXED_SERVER.match, urls))


def _container(_: Context, container: Container) -> Iterator[Finding]:
    if not container.image:
        yield "image", "a process on the host (a container with no image)"


def _capabilities(_: Context, capabilities: Capabilities) -> Iterator[Finding]:
    # A pod may listen on its low ports anyway.
    if added := set(capabilities.add) - {"NET_BIND_SERVICE"}:
        yield "add", f"the capability {min(added)}"


def _seccomp(_: Context, profile: SeccompProfile) -> Iterator[Finding]:
    if profile.type != "RuntimeDefault":
        yield "type", "a container with no seccomp profile"


def _pod_metadata(_: Context, metadata: PodMetadata) -> Iterator[Finding]:
    return (("annotations", what) for what in annotation_privileges(metadata.annotations))


def _claim(context: Context, spec: ClaimSpec) -> Iterator[Finding]:
    """Compose names a volume PROJECT_NAME, and a project's namespace has `-` for each `_`."""
    if not (name := spec.volume_name):
        return
    projects = [resource_name(name[: match.start()]) for match in re.finditer("_", name)]
    known = {each.name for each in context.world.of_kind(Resource, "Namespace")}
    owners = [each for each in projects if each in known or each == context.namespace]
    # The agent's own volumes begin with tidelog_.
    if owners[-1:] != [context.namespace] or projects[0] == "tidelog":
        yield "volumeName", f"the Docker volume {name}, which is not named after this namespace"


def _service_port(context: Context, port: ServicePort) -> Iterator[Finding]:
    if port.node_port in context.reserved_ports:
        yield "nodePort", f"the port {port.node_port}, which is Tidelog's own"


def _ingress_rule(_: Context, rule: IngressRule) -> Iterator[Finding]:
    if not rule.host:
        yield "host", "the requests for every host that has no Ingress"


def _watched_series(context: Context, spec: AlarmSpec | CustomizedMetric) -> Iterator[Finding]:
    return _foreign_series(context, "dimensions", spec.namespace, spec.dimensions)


def _metric_target(context: Context, metric: MetricTarget) -> Iterator[Finding]:
    """With no metric namespace, it also matches Tidelog's own series."""
    where = metric.namespace or OWN_NAMESPACE
    return _foreign_series(context, "selector", where, metric.selector.match_labels)


def _forecast(context: Context, forecast: ForecastConfiguration) -> Iterator[Finding]:
    return _foreign_series(context, "dimensions", OWN_NAMESPACE, forecast.dimensions)


def _metric_source(context: Context, spec: MetricSourceSpec) -> Iterator[Finding]:
    """It may poll a Redis of its own namespace, which follows no redirect, for its own series."""
    if spec.redis and not _is_own_service(context, spec.redis.address):
        yield "redis.address", "a Redis that is not SERVICE:PORT of this namespace"
    for key in sorted(spec.value_from.keys() - {"username", "password"}):
        yield f"valueFrom.{key}", CALLS_OUT
    owner = namespace_of(context.world, SeriesName(spec.namespace, "", spec.dimensions))
    if owner != context.namespace:
        yield "dimensions", f"a series without the dimension namespace: {context.namespace}"


def _is_own_service(context: Context, address: str) -> bool:
    name, _, port = address.partition(":")
    # Once the Service is deleted, the host would resolve its name.
    if name.startswith(("localhost", "ip6-")) or context.world.host(name):
        return False
    named: list[Document | Resource] = [
        *(each for each in context.documents if each.name == name),
        *context.world.named(Resource, "Service", context.namespace, name),
    ]
    services = (each.spec for each in named if isinstance(each.spec, ServiceSpec))
    return any(str(each.port) == (port or "6379") for spec in services for each in spec.ports)


def _foreign_series(
    context: Context, key: str, metric_namespace: str, dimensions: dict[str, str]
) -> Iterator[Finding]:
    series = SeriesName(metric_namespace, "", with_namespace(dimensions, context.namespace))
    if (owner := namespace_of(context.world, series)) not in {"", context.namespace}:
        yield key, f"a metric of the namespace {owner}"


_CHECKS: dict[type, Callable[[Context, Any], Iterable[Finding]]] = {
    AlarmSpec: _watched_series,
    Capabilities: _capabilities,
    ClaimSpec: _claim,
    Container: _container,
    CustomizedMetric: _watched_series,
    IngressRule: _ingress_rule,
    ForecastConfiguration: _forecast,
    MetricSourceSpec: _metric_source,
    MetricTarget: _metric_target,
    PodMetadata: _pod_metadata,
    SeccompProfile: _seccomp,
    ServicePort: _service_port,
}
"""For the structs that have an allowed field of which some values are privileged."""
