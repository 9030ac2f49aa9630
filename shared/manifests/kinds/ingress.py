"""Ingress."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Self

import re2  # type: ignore[import-untyped]

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.pod.probes import port_number
from tidelog.shared.manifests.metadata import Body, dns_label, dns_name
from tidelog.shared.manifests.struct_reader import refused, rules
from tidelog.shared.manifests.values import list_of, matching, or_empty, text
from tidelog.shared.model.base import Labels, Value
from tidelog.shared.model.network import ingress_annotations
from tidelog.shared.model.network.ingress import (
    IngressBackend,
    IngressPath,
    IngressRule,
    IngressSpec,
    IngressTls,
    PathType,
    RouteKey,
)

_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_host_name = matching(
    rf"(?=.{{1,253}}\Z)(?:\*\.)?{_LABEL}(?:\.{_LABEL})*",
    "a lower-case DNS name such as shop.example.com or *.example.com, with no port or path",
)
_MAX_PATH_BYTES = 1024
_QUIET = re2.Options()
_QUIET.log_errors = False
_QUIET.max_mem = 2**20


class _Port(Value):
    name: str = ""
    number: int | None = None


class _Service(Value):
    name: str
    port: _Port


class _Backend(Value):
    service: _Service

    def to_spec(self) -> IngressBackend:
        port = self.service.port
        return IngressBackend(self.service.name, port.number or port.name)

    @classmethod
    def from_spec(cls, backend: IngressBackend) -> Self:
        port = backend.port
        return cls(
            _Service(backend.service, _Port(port) if isinstance(port, str) else _Port(number=port))
        )


class _Path(Value, kw_only=True):
    path: str = ""
    path_type: PathType
    backend: _Backend


class _Http(Value):
    paths: tuple[_Path, ...]


class _Rule(Value):
    host: str = ""
    http: _Http | None = None

    def to_spec(self) -> IngressRule:
        paths = self.http.paths if self.http else ()
        return IngressRule(
            self.host, tuple(IngressPath(p.path, p.path_type, p.backend.to_spec()) for p in paths)
        )

    @classmethod
    def from_spec(cls, rule: IngressRule) -> Self:
        paths = tuple(
            _Path(path=p.path, path_type=p.path_type, backend=_Backend.from_spec(p.backend))
            for p in rule.paths
        )
        return cls(rule.host, _Http(paths) if paths else None)


class _IngressFields(Value):
    ingress_class_name: str = ""
    default_backend: _Backend | None = None
    tls: tuple[IngressTls, ...] = ()
    rules: tuple[_Rule, ...] = ()


class Ingress(Body):
    spec: _IngressFields

    def to_spec(self) -> IngressSpec:
        spec = self.spec
        default = spec.default_backend.to_spec() if spec.default_backend else None
        own_rules = tuple(rule.to_spec() for rule in spec.rules)
        return IngressSpec(own_rules, spec.tls, default, spec.ingress_class_name)

    @classmethod
    def from_spec(cls, spec: IngressSpec) -> Self:
        default = _Backend.from_spec(spec.default_backend) if spec.default_backend else None
        own_rules = tuple(map(_Rule.from_spec, spec.rules))
        return cls(_IngressFields(spec.class_name, default, spec.tls, own_rules))


def _host(at: Place) -> str:
    host, address = _host_name(at), None
    with suppress(ValueError):
        address = ip_address(host)
    if address:
        raise ValueError("is an IP address. Write a DNS name, or remove it to match any host")
    return host


def _path(at: Place) -> str:
    path = text(at)
    if len(path.encode(errors="replace")) > _MAX_PATH_BYTES:
        raise ValueError(f"is over the limit of {_MAX_PATH_BYTES} bytes. Shorten it")
    if path and not (path.startswith("/") and path.isprintable()):
        raise ValueError(
            f"{quote(path)} is not allowed. Start it with /, and use no control character"
        )
    return path


def _class_name(at: Place) -> str:
    name = dns_name(at)
    ingress_annotations.check_class(name)
    return name


def _check_port(port: _Port, _: Place) -> None:
    if bool(port.name) == bool(port.number):
        raise ValueError("needs either a name or a number. Give one of them")


def _check_path(path: _Path, at: Place) -> None:
    if not path.path and path.path_type != "ImplementationSpecific":
        at["path"].error(f"is required for the pathType {path.path_type}. Add one, such as /")


def _read_annotations(at: Place) -> Labels:
    keys = at.node.value if isinstance(at.node.value, dict) else ()
    for key in keys:
        try:
            ingress_annotations.check(key, at[key].text)
        except ValueError as error:
            at[key].error(str(error))
        else:
            if why := ingress_annotations.why_ignored(key):
                at[key].warn(f"is ignored: {why}. Remove it to silence this")
    return {key: at[key].text for key in keys}


def _check_route(key: RouteKey, rewrite_target: str, at: Place) -> None:
    groups = 0
    if key.match == "Regex":
        if not re.fullmatch("[!-~]+", key.path):
            at.error("a pattern must be ASCII with no space. Percent-encode other characters")
            return
        try:
            groups = re2.compile(key.path, _QUIET).groups
        except re2.error as error:
            reason = error.args[0].decode(errors="replace")[:80]
            at.error(f"is not a regular expression that RE2 accepts ({reason}). Correct it")
            return
    elif special := re.search(r"[*?#]", key.path):
        at.warn(
            f"{special[0]} is matched as text. For a pattern, set {ingress_annotations.USE_REGEX}"
        )
    if missing := [n for n in re.findall(r"\$(\d)", rewrite_target) if int(n) > groups]:
        at.warn(f"has no group {missing[0]}, so ${missing[0]} in the rewrite-target is empty")


def _check_ingress(ingress: Ingress, at: Place) -> None:
    spec, annotations = ingress.to_spec(), _read_annotations(at["metadata"]["annotations"])
    if not spec.rules and not spec.default_backend:
        at["spec"].error("needs rules or a defaultBackend. Add one")
    if spec.tls and not spec.hosts:
        at["spec"]["tls"].warn("names no host, so clients get the default certificate. Add hosts")
    places = (
        at["spec"]["rules"][rule_index]["http"]["paths"][index]["path"]
        for rule_index, rule in enumerate(spec.rules)
        for index in range(len(rule.paths))
    )
    seen: dict[RouteKey, IngressBackend] = {}
    for route, place in zip(spec.routes(annotations), places, strict=True):
        _check_route(route.key, annotations.get(ingress_annotations.REWRITE_TARGET, ""), place)
        if (first := seen.setdefault(route.key, route.backend)) != route.backend:
            place.error(f"{route.key} already goes to {first}. Remove one of the two")


rules(_Port, {"name": or_empty(dns_label), "number": port_number}, finish=_check_port)
rules(_Service, {"name": dns_name})
rules(
    _Backend,
    others=refused("resource", "A backend must be a Service")
    | refused("serviceName servicePort", "Write service: {name: web, port: {number: 80}}"),
)
rules(_Path, {"path": _path}, finish=_check_path)
rules(_Rule, {"host": or_empty(_host)})
rules(IngressTls, {"hosts": list_of(_host), "secretName": or_empty(dns_name)})
rules(
    _IngressFields,
    {"ingressClassName": or_empty(_class_name)},
    others=refused("backend", "Write defaultBackend"),
)
rules(Ingress, finish=_check_ingress)
