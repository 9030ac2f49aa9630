"""The Ingress's part of HAProxy's configuration. No I/O, and no text from a manifest.

Routes and certificates are in maps and in a crt-list, so they change without a reload.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tidelog.services.router.acme.challenge import challenge_rules
from tidelog.services.router.haproxy.config import (
    CANARY,
    CANARYS_TURN,
    FROM_INGRESS,
    SHARES,
    STABLE,
    Bind,
    indent,
    request_log,
)
from tidelog.services.router.ingress.table import NOT_FOUND, PATTERNS, backend_id
from tidelog.services.router.routes import Route
from tidelog.shared.model.network.ingress import IngressBackend

FOLDER = "ingress"
ROUTES_MAP = f"{FOLDER}/routes.map"
PATTERNS_MAP = f"{FOLDER}/patterns.map"
BACKENDS_MAP = f"{FOLDER}/backends.map"
THUMBPRINTS_MAP = f"{FOLDER}/thumbprints.map"
CERTIFICATE_LIST = f"{FOLDER}/certificates.list"

_TLS_OPTIONS = {"HTTPS": "", "GRPCS": " alpn h2"}


class Port(NamedTuple):
    scheme: str
    bind: Bind
    public_port: int
    """What clients connect to. It differs where a container's port is published."""

    @property
    def name(self) -> str:
        """In the form of a Service's frontend, so that its port can be read back."""
        return f"ingress-{self.scheme}_{self.bind.host}_{self.bind.port}"


class Ports(NamedTuple):
    http: Port
    https: Port


def sections(ports: Ports, routes: Sequence[Route]) -> str:
    lines = []
    for port in ports:
        lines += [f"frontend {port.name} from http", *indent(_frontend(port, ports.https))]
    for route in sorted(routes, key=lambda route: route.name):
        if (options := _TLS_OPTIONS.get(route.ingress)) is not None:
            tls = f"ssl verify none sni req.fhdr(host),field(1,:){options}"
            server = f"server pods unix@{route.name}.sock send-proxy {tls}"
            lines += [f"backend {_backend(route)} from http"]
            lines += indent(["retry-on conn-failure", server])
    return "\n".join(lines) + "\n"


def backends(routes: Sequence[Route]) -> dict[str, str]:
    """The HAProxy backend for each way in which an Ingress can name a Service's port."""
    found = {}
    for route in routes:
        if route.ingress or route.listener.protocol == "HTTP":
            for port in (route.listener.port, route.port_name):
                named = IngressBackend(route.service.name, port)
                found[backend_id(route.service.namespace, named)] = _backend(route)
    return found


def _backend(route: Route) -> str:
    """`BACKEND`, or `BACKEND:KEY` if the Ingress splits by the share that has that key.

    Header routes and cookies are in the Service's frontend, which `successor` leads to. That hop
    parses a request twice, so it is taken only while one of them applies.
    """
    if route.ingress in _TLS_OPTIONS:
        return f"{route.name}-tls-successor"
    if route.headers or (route.sticky and route.canary is not None):
        return f"{route.name}-successor"
    splits_by_weight = route.share is not None and not route.sticky
    return f"{route.name}-{STABLE}" + (f":{route.name}" if splits_by_weight else "")


def _frontend(port: Port, https: Port) -> Iterator[str]:
    tls = f" ssl crt-list {CERTIFICATE_LIST} alpn h2,http/1.1" if port is https else ""
    yield f"bind {port.bind.host}:{port.bind.port}{tls}"
    yield from request_log("HTTP")
    redirect = () if port is https else _redirect(https)
    rules = [*_match(), *challenge_rules(THUMBPRINTS_MAP), *redirect, *_forward(port)]
    yield from (f"http-request {rule}" for rule in rules)
    yield from _backend_choice()


def _backend_choice() -> Iterator[str]:
    backend, key = "var(txn.backend),field(1,:)", "var(txn.backend),field(2,:)"
    yield f"http-request set-var(txn.backend) var(txn.route),field(2,:),map({BACKENDS_MAP})"
    yield f"http-request set-var(txn.share) {key},map_str_int({SHARES},0)"
    yield "stick-table type string size 100k store gpc0"
    yield f"http-request track-sc0 {key} if {{ var(txn.share) -m int gt 0 }}"
    # After a reload the old worker gets no more server updates, so it always takes the hop. So does
    # a request that finds no pod, which the Service's frontend may hold.
    needs_hop = f"{{ stopping }} || {{ {backend},nbsrv eq 0 }}"
    yield f"use_backend %[{backend},regsub({STABLE}$,successor)] if {needs_hop}"
    yield f"use_backend %[{backend},regsub({STABLE}$,{CANARY})] if {CANARYS_TURN}"
    yield f"use_backend %[{backend}]"


def _match() -> Iterator[str]:
    yield "set-var(req.host) req.fhdr(host),field(1,:),lower,rtrim(.)"
    # It would shift the key, and so match a route with another path.
    yield "deny deny_status 400 if { var(req.host) -m sub / }"
    yield "set-var(req.path) path"
    lookup = f"req.path,/?),map_beg({ROUTES_MAP})"
    unmatched = "unless { var(txn.route) -m found }"
    yield f"set-var(txn.route) var(req.host),concat(,{lookup}"
    yield f"set-var(txn.route) var(req.host),field(2,.,0),concat(*,{lookup} {unmatched}"
    yield f"set-var(txn.route) str(),concat(,{lookup} {unmatched}"
    patterns = f"var(txn.route),field(2,:),concat(,req.path),map_regm({PATTERNS_MAP})"
    yield f"set-var(txn.route) {patterns} if {{ var(txn.route) -m beg {PATTERNS}: }}"


def _redirect(https: Port) -> Iterator[str]:
    port = "" if https.public_port == 443 else f":{https.public_port}"
    location = f"https://%[var(req.host)]{port}%[pathq]"
    yield f"redirect code 308 location {location} if {{ var(txn.route) -m beg https: }}"


def _forward(port: Port) -> Iterator[str]:
    not_found = f"{{ var(txn.route),field(2,:) -m str {NOT_FOUND} }}"
    reply = r'return status 404 content-type text/plain string "404 Not Found\n"'
    yield f"{reply} if !{{ var(txn.route) -m found }} || {not_found}"
    rewritten = "var(txn.route),field(3,:,0)"
    yield f"set-path /%[{rewritten},ltrim(/)] if {{ {rewritten} -m len gt 0 }}"
    yield "del-header X-Forwarded- -m beg"
    yield "del-header Forwarded"
    yield "set-header X-Real-IP %[src]"
    yield "add-header X-Forwarded-For %[src]"
    yield f"add-header X-Forwarded-Proto {port.scheme}"
    yield "add-header X-Forwarded-Host %[req.fhdr(host)]"
    yield f"add-header X-Forwarded-Port {port.public_port}"
    yield f"set-src ipv4({FROM_INGRESS})"
