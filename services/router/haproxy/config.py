"""Generates HAProxy's configuration. No I/O.

Only a change of its *structure* (listeners and header routes) needs a reload. Servers and canary
shares are changed through the Runtime API, and also written here for the next start or reload.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple

from msgspec import structs

from tidelog.services.router.haproxy.sticky import cookie_rules
from tidelog.services.router.routes import FULL_SHARE, Pool, Route
from tidelog.shared.config import service_socket
from tidelog.shared.model.base import Uid
from tidelog.shared.model.network.service import HeaderMatch, HeaderRoute

# Relative to the router's directory, where HAProxy runs, because a socket's path must be short.
SHARES = "shares.map"
WORKER_SOCKET = "worker.sock"
LOG_SOCKET = "log.sock"
HOLD_SOCKET = "hold.sock"
HOLD_SCRIPT = "hold.lua"
HOLD_SECONDS = 60
BAD_GATEWAY_SCRIPT = "bad_gateway.lua"

STABLE, CANARY = "stable", "canary"
FROM_INGRESS = "127.255.255.254"
"""The source address of a request whose X-Forwarded headers the Ingress has set."""
CANARYS_TURN = f"{{ sc0_inc_gpc0,mul(txn.share),mod({FULL_SHARE}),sub(txn.share) lt 0 }}"
"""The split is deterministic, not random: request n goes to the canary whenever n * share crosses a
multiple of FULL_SHARE."""

# The agent decides readiness. These health checks only start after a connection has failed, and
# keep traffic off a dead pod until the router removes it, or while the router is down.
_HEALTH_CHECKS = (
    "check inter 1h fastinter 100ms downinter 250ms rise 1 fall 1 "
    "observe layer4 error-limit 1 on-error mark-down"
)
# A thread reuses another thread's idle connection to a pod only once this many are idle. Sharing
# just a few between threads costs a tenth of the throughput.
_POOL = "pool-low-conn 16"
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")

# TCP keep-alives: a host that loses power closes no connection, so requests would wait an hour.
_KEEPALIVE = """\
    srvtcpka-idle 5s
    srvtcpka-intvl 2s
    srvtcpka-cnt 5
"""
_COMMON_DEFAULTS = f"""\
{_KEEPALIVE if sys.platform == "linux" else ""}\
    balance leastconn
    retries 3
    option redispatch 1
    option allbackups
    option tcpka
    timeout connect 10s"""
# A request may crash the pods that it reaches, so it is sent to two at most. `retries` cannot say
# that, as it also counts failed connections. These rules run for each connection that is made: the
# first is accepted at once, and the second only when a response begins.
_ONE_RESEND = (
    ".if feature(LUA)",
    "tcp-response inspect-delay 1h",
    "acl sent var(txn.sent) -m found",
    "tcp-response content accept if !sent { bool(1),set-var(txn.sent) -m bool }",
    "tcp-response content accept if { status gt 0 }",
    "tcp-response content lua.bad_gateway",
    ".else",
    "retries 1",
    ".endif",
)
# HAProxy shares the host with pods, so it gets half of the CPUs. With a thread on each, threads
# wait for locks that a preempted one holds, and each request costs more.
_CPUS = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
THREADS = min(max(_CPUS // 2, 1), 64)
_PREAMBLE = f"""\
    nbthread {THREADS}
    stats socket unix@{WORKER_SOCKET} mode 600 level admin expose-fd listeners
    # Otherwise two programs could share a port without a word.
    noreuseport
    fd-hard-limit 131072
    .if feature(LUA)
    lua-load {BAD_GATEWAY_SCRIPT}
    .endif
    # All headers must fit one buffer. No larger: HAProxy copies a whole buffer for each retryable
    # request.
    tune.bufsize 32768
    tune.http.maxhdr 200

defaults tcp
    mode tcp
{_COMMON_DEFAULTS}
    timeout client 24h
    timeout server 24h

defaults http
    mode http
{_COMMON_DEFAULTS}
    timeout client 1h
    timeout server 1h
    timeout tunnel 24h
    timeout http-request 60s
    timeout http-keep-alive 75s
    # At a reload, an idle connection is not closed under a request that is on its way.
    option idle-close-on-response
    option dontlognull
    # When a client leaves, close its connection to the pod too.
    option abortonclose
    retry-on conn-failure empty-response

ring requests
    format raw
    size 4194304
    timeout connect 5s
    timeout server 24h
    server router unix@{LOG_SOCKET}
"""


class Bind(NamedTuple):
    host: str
    port: int


NO_PORT = Bind("none", 0)
"""For a route whose port cannot be bound. Its sockets still serve callers by name."""


class Frontend(NamedTuple):
    route: Route
    bind: Bind

    @property
    def name(self) -> str:
        """It includes the bind address, so that a running HAProxy's ports can be read back."""
        return f"{self.route.name}_{self.bind.host}_{self.bind.port}"


def parts(frontend: Frontend) -> list[Frontend]:
    """A port that is named for gRPC may carry TLS or HTTP/1 as well.

    So a TCP route listens on it, and hands the connections that open as HTTP/2 to an HTTP route.
    """
    route, bind = frontend
    if not route.http2:
        return [frontend]
    tcp = structs.replace(route.listener, protocol="TCP")
    front = replace(
        route, listener=tcp, part="front", http2=False, ingress="", headers=(), sticky=False
    )
    return [Frontend(front, bind), Frontend(replace(route, part="h2"), NO_PORT)]


def read_frontend_name(name: str) -> tuple[str, Bind]:
    route, host, port = name.split("_")
    return route, Bind(host, int(port))


def uid_in(name: str) -> Uid:
    """The uid in a name: the Service's for a frontend or a backend, the pod's for a server."""
    return name.partition("-")[0]


def backends(route: Route) -> dict[str, dict[str, str]]:
    """Each backend's servers by name, with their addresses and options.

    Each version's pods are backup servers for the other, used when none of that one's pods is up.
    """
    proto = _proto(route)
    if route.canary is None:
        pools = {STABLE: _servers(route.stable, proto), CANARY: {}}
    else:
        pools = {
            STABLE: _servers(route.stable, proto) | _servers(route.canary, f"{proto} backup"),
            CANARY: _servers(route.canary, proto) | _servers(route.stable, f"{proto} backup"),
        }
    return {f"{route.name}-{role}": servers for role, servers in pools.items()}


def _proto(route: Route) -> str:
    return " proto h2" if route.http2 else ""


def _servers(pool: Pool, role: str) -> dict[str, str]:
    """Servers are never modified: a new address or role gives a new server name."""
    return {
        f"{pod}-{digest(address + role, 3)}": f"{address}{role} {_POOL} {_HEALTH_CHECKS}"
        for pod, address in pool.items()
        if address
    }


def structure_hash(frontends: Sequence[Frontend], ingress: str = "") -> str:
    """Changes exactly when a reload is needed. It is stored as HAProxy's `description`."""
    return digest("\n".join((_PREAMBLE, ingress, *sorted(_sections(f, {}) for f in frontends))), 8)


def configuration(frontends: Sequence[Frontend], ingress: str = "") -> str:
    """`ingress` has the sections that serve Ingresses, if there are any."""
    head = "# Tidelog's router writes this file.\nglobal\n"
    sections = (_sections(frontend, backends(frontend.route)) for frontend in frontends)
    if any(route.holds_requests for route, _ in frontends):
        head += f"    lua-load {HOLD_SCRIPT}\n"
    # The hash comes last, so that an HAProxy that started from a truncated file is reloaded.
    tail = f"global\n    description {structure_hash(frontends, ingress)}\n"
    return "\n".join((head + _PREAMBLE, *sections, ingress, tail))


def shares(frontends: Sequence[Frontend]) -> str:
    return "".join(f"{route.name} {route.share or 0}\n" for route, _ in frontends)


def _sections(frontend: Frontend, servers: dict[str, dict[str, str]]) -> str:
    route, name = frontend.route, frontend.route.name
    mode = route.listener.protocol.lower()
    lines = [f"frontend {frontend.name} from {mode}", *indent(_frontend(frontend))]
    lines += [f"backend {name}-successor from {mode}"]
    successor = f"server successor unix@{name}.sock send-proxy{_proto(route)}"
    lines += indent(["retry-on conn-failure", successor])
    if route.part == "front":
        lines += [f"backend {name}-h2-successor from tcp"]
        lines += indent([f"server h2 unix@{name}h2.sock send-proxy"])
    for backend in (f"{name}-{STABLE}", f"{name}-{CANARY}"):
        own = (f"server {each} {rest}" for each, rest in servers.get(backend, {}).items())
        lines += [f"backend {backend} from {mode}", *indent([*_backend(frontend), *own])]
    return "\n".join(lines) + "\n"


def _frontend(frontend: Frontend) -> Iterator[str]:
    route, name = frontend.route, frontend.route.name
    rule = "http-request" if route.listener.protocol == "HTTP" else "tcp-request content"
    yield from _binds(frontend)
    yield from request_log(route.listener.protocol)
    if route.part == "front":
        yield "acl h2 req.payload(0,3) -m bin 505249"  # "PRI", which opens an HTTP/2 connection.
        yield "tcp-request inspect-delay 10s"
        yield "tcp-request content accept if h2"
    if route.holds_requests:
        backend = f"{name}-{STABLE}"
        if route.listener.protocol == "TCP":
            yield f"tcp-request inspect-delay {HOLD_SECONDS + 5}s"
        hold = f"lua.hold {backend} {HOLD_SOCKET} {HOLD_SECONDS}"
        yield f"{rule} {hold} if {{ nbsrv({backend}) eq 0 }}"
    # Counting slows every request, so only a Service that a Rollout controls does it.
    if route.share is not None:
        yield from _request_counter(route, rule)
    if route.sticky:
        yield from cookie_rules(route)
    yield from _backend_choice(route)


def _binds(frontend: Frontend) -> Iterator[str]:
    route, (host, port) = frontend
    if frontend.bind != NO_PORT:
        yield f"bind {host}:{port}"
    if route.part != "h2":
        for_forwarders = service_socket(route.service.uid, route.listener.port)
        yield f"bind unix@{for_forwarders} mode 600 accept-proxy"
    yield f"bind unix@{route.name}.sock mode 600 accept-proxy"


def _backend_choice(route: Route) -> Iterator[str]:
    name = route.name
    if route.part == "front":
        yield f"use_backend {name}-h2-successor if h2"
    # After a reload the old worker gets no more server updates, so it forwards any new request to
    # the new worker.
    yield f"use_backend {name}-successor if {{ stopping }}"
    for number, header_route in enumerate(route.headers):
        yield from header_rules(header_route, f"route{number}", f"{name}-{CANARY}")
    if route.sticky:
        yield f"use_backend {name}-{CANARY} if {{ var(txn.bucket),sub(txn.share) -m int lt 0 }}"
    elif route.share is not None:
        yield f"use_backend {name}-{CANARY} if {CANARYS_TURN}"
    yield f"default_backend {name}-{STABLE}"


def request_log(protocol: str) -> Iterator[str]:
    rule, status = ("http-request", "%ST") if protocol == "HTTP" else ("tcp-request content", "tcp")
    yield "log ring@requests format raw local0"
    yield f'log-format "%b/%s/{status}/%ts %[date(0,us),sub(txn.began)]"'
    yield f"{rule} set-var(txn.began) date(0,us)"


def _request_counter(route: Route, rule: str) -> Iterator[str]:
    yield f"{rule} set-var(txn.share) str({route.name}),map_str_int({SHARES},0)"
    yield "stick-table type integer size 1 store gpc0"
    yield f"{rule} track-sc0 int(0) if {{ var(txn.share) -m int gt 0 }}"


def _backend(frontend: Frontend) -> Iterator[str]:
    route = frontend.route
    yield "option tcp-check"
    yield "tcp-check connect linger"
    if route.listener.protocol == "TCP":
        return
    yield "http-request disable-l7-retry unless { method GET HEAD OPTIONS }"
    yield from _ONE_RESEND
    yield f"option forwardfor except {FROM_INGRESS}"
    if route.public:
        # Trust X-Forwarded-* headers only from a proxy on this host.
        trusted = f"{{ src 127.0.0.1 {FROM_INGRESS} }}"
        yield f"http-request del-header X-Forwarded- -m beg unless {trusted}"
    # If a proxy in front has set these headers, adding our own port would contradict them.
    yield "http-request allow if { req.fhdr(X-Forwarded-Proto) -m found }"
    yield "http-request add-header X-Forwarded-Proto http"
    for name, value in (
        ("X-Forwarded-Host", "%[req.fhdr(host)]"),
        ("X-Forwarded-Port", "%[dst_port]"),
    ):
        yield f"http-request add-header {name} {value} unless {{ req.fhdr({name}) -m found }}"


def header_rules(route: HeaderRoute, name: str, backend: str) -> Iterator[str]:
    """Raises ValueError for a match that no request could meet."""
    for number, match in enumerate(route.matches):
        yield f"acl {name}-{number} {_condition(match)}"
    if route.matches:
        tests = " ".join(f"{name}-{number}" for number in range(len(route.matches)))
        yield f"use_backend {backend} if {tests}"


def _condition(match: HeaderMatch) -> str:
    if not _HEADER_NAME.fullmatch(match.header):
        raise ValueError(f"{match.header!r} is not a header's name")
    if "\0" in match.value:
        raise ValueError("a header cannot hold NUL")
    # A fetch's argument is parsed a second time, and there a quote needs a backslash.
    header = _escape(match.header.replace("'", "\\'"))
    if match.how == "regex":
        test = f"reg -- {_escape(f'^(?:{match.value})$')}"
    elif match.how == "exact":
        test = f"str -- {_escape(match.value)}" if match.value else "len 0"
    else:
        test = f"beg -- {_escape(match.value)}" if match.value else "found"
    return f"req.fhdr({header}) -m {test}"


def _escape(given: str) -> str:
    """Escape text as one configuration word, which HAProxy reads back byte for byte."""
    data = given.encode(errors="replace")
    return re.sub(rb"[^-A-Za-z0-9]", lambda byte: b"\\x%02x" % ord(byte[0]), data).decode()


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def digest(text: str, size: int) -> str:
    return blake2b(text.encode(), digest_size=size).hexdigest()
