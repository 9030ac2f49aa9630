"""HAProxy's configuration, as text. No I/O.

Its *shape* is all that takes a reload to change: listeners and header routes. Pods and shares
change in the running HAProxy, and are written here too, for the next one to start with.
"""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

from tidelog.services.router.routes import WHOLE, Pool, Route
from tidelog.shared.model.base import Uid
from tidelog.shared.model.network.service import HeaderMatch, HeaderRoute

# HAProxy runs in the router's folder. Paths are relative to that, as a socket's must be short.
SHARES = "shares.map"
WORKER_SOCKET = "worker.sock"
LOG_SOCKET = "log.sock"
HOLD_SOCKET = "hold.sock"
HOLD_SCRIPT = "hold.lua"
HOLD_SECONDS = 60

STABLE, CANARY = "stable", "canary"

# A pod's readiness is the agent's to judge. These checks run only once a connection has failed,
# and keep traffic off a dead pod until the router hears of it, or while the router is down.
_CHECKS = (
    "check inter 1h fastinter 100ms downinter 250ms rise 1 fall 1 "
    "observe layer4 error-limit 1 on-error mark-down"
)
# A thread takes over another's idle connection to a pod only once this many are idle. Taking
# turns with a few costs a tenth of the throughput.
_POOL = "pool-low-conn 16"
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")

# A host that loses power closes no connection, and its requests would wait for an hour.
_DEAD_HOSTS = """\
    srvtcpka-idle 5s
    srvtcpka-intvl 2s
    srvtcpka-cnt 5
"""
_ANY_MODE = f"""\
{_DEAD_HOSTS if sys.platform == "linux" else ""}\
    balance leastconn
    retries 3
    option redispatch 1
    option allbackups
    option tcpka
    timeout connect 10s"""
_PREAMBLE = f"""\
    stats socket unix@{WORKER_SOCKET} mode 600 level admin
    # Otherwise two programs could share a port without a word.
    noreuseport
    fd-hard-limit 131072

defaults tcp
    mode tcp
{_ANY_MODE}
    timeout client 24h
    timeout server 24h

defaults http
    mode http
{_ANY_MODE}
    timeout client 1h
    timeout server 1h
    timeout tunnel 24h
    timeout http-request 60s
    timeout http-keep-alive 75s
    # At a reload, an idle connection is not closed under a request that is on its way.
    option idle-close-on-response
    option dontlognull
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


class Frontend(NamedTuple):
    route: Route
    bind: Bind

    @property
    def name(self) -> str:
        """By this a running HAProxy tells which ports it holds."""
        return f"{self.route.name}_{self.bind.host}_{self.bind.port}"


def read_frontend_name(name: str) -> tuple[str, Bind]:
    route, host, port = name.split("_")
    return route, Bind(host, int(port))


def owner(name: str) -> Uid:
    """The Service of a frontend or a backend, or the pod of a server."""
    return name.partition("-")[0]


def backends(route: Route) -> dict[str, dict[str, str]]:
    """Each backend's servers by name, with their addresses and options.

    Each version stands by for the other, and gets its traffic when none of its own pods is up.
    """
    if route.canary is None:
        pools = {STABLE: _servers(route.stable), CANARY: {}}
    else:
        pools = {
            STABLE: _servers(route.stable) | _servers(route.canary, " backup"),
            CANARY: _servers(route.canary) | _servers(route.stable, " backup"),
        }
    return {f"{route.name}-{role}": servers for role, servers in pools.items()}


def _servers(pool: Pool, role: str = "") -> dict[str, str]:
    """A server never changes: with another address or role, it has another name."""
    return {
        f"{pod}-{_digest(address + role, 3)}": f"{address}{role} {_POOL} {_CHECKS}"
        for pod, address in pool.items()
        if address
    }


def shape(frontends: Sequence[Frontend]) -> str:
    return _digest("\n".join((_PREAMBLE, *sorted(_sections(f, {}) for f in frontends))), 8)


def configuration(frontends: Sequence[Frontend]) -> str:
    head = f"# Tidelog's router writes this file.\nglobal\n    description {shape(frontends)}\n"
    sections = (_sections(frontend, backends(frontend.route)) for frontend in frontends)
    if any(route.holds for route, _ in frontends):
        head += f"    lua-load {HOLD_SCRIPT}\n"
    return "\n".join((head + _PREAMBLE, *sections))


def shares(frontends: Sequence[Frontend]) -> str:
    return "".join(f"{route.name} {route.share or 0}\n" for route, _ in frontends)


def _sections(frontend: Frontend, servers: dict[str, dict[str, str]]) -> str:
    route, name = frontend.route, frontend.route.name
    mode = route.listener.protocol.lower()
    lines = [f"frontend {frontend.name} from {mode}", *_indent(_frontend(frontend))]
    lines += [f"backend {name}-successor from {mode}"]
    lines += _indent(["retry-on conn-failure", f"server successor unix@{name}.sock send-proxy"])
    for backend in (f"{name}-{STABLE}", f"{name}-{CANARY}"):
        own = (f"server {each} {rest}" for each, rest in servers.get(backend, {}).items())
        lines += [f"backend {backend} from {mode}", *_indent([*_backend(frontend), *own])]
    return "\n".join(lines) + "\n"


def _frontend(frontend: Frontend) -> Iterator[str]:
    route, (host, port) = frontend
    name = route.name
    rule = "http-request" if route.listener.protocol == "HTTP" else "tcp-request content"
    yield f"bind {host}:{port}"
    yield f"bind unix@{name}.sock mode 600 accept-proxy"
    yield "log ring@requests format raw local0"
    status = "%ST" if route.listener.protocol == "HTTP" else "tcp"
    yield f'log-format "%b/%s/{status}/%ts %[date(0,us),sub(txn.began)]"'
    yield f"{rule} set-var(txn.began) date(0,us)"
    if route.holds:
        backend = f"{name}-{STABLE}"
        if route.listener.protocol == "TCP":
            yield f"tcp-request inspect-delay {HOLD_SECONDS + 5}s"
        hold = f"lua.hold {backend} {HOLD_SOCKET} {HOLD_SECONDS}"
        yield f"{rule} {hold} if {{ nbsrv({backend}) eq 0 }}"
    # Counting costs every request, so a Service that no Rollout holds goes without.
    if route.share is not None:
        yield from _counting(route, rule)
    # A worker that a reload has replaced can no longer be told of pods, so it passes whatever
    # still reaches it to the one that can.
    yield f"use_backend {name}-successor if {{ stopping }}"
    for number, header_route in enumerate(route.headers):
        yield from header_rules(header_route, f"route{number}", f"{name}-{CANARY}")
    if route.share is not None:
        # Counted, and not drawn by lot: request n goes to the canary if n * share passes a whole.
        turn = f"sc0_inc_gpc0,mul(txn.share),mod({WHOLE}),sub(txn.share)"
        yield f"use_backend {name}-{CANARY} if {{ {turn} lt 0 }}"
    yield f"default_backend {name}-{STABLE}"


def _counting(route: Route, rule: str) -> Iterator[str]:
    yield f"{rule} set-var(txn.share) str({route.name}),map_str_int({SHARES},0)"
    yield "stick-table type integer size 1 store gpc0"
    yield f"{rule} track-sc0 int(0) if {{ var(txn.share) -m int gt 0 }}"


def _backend(frontend: Frontend) -> Iterator[str]:
    route, bind = frontend
    yield "option tcp-check"
    yield "tcp-check connect linger"
    if route.listener.protocol == "TCP":
        return
    yield "http-request disable-l7-retry unless { method GET HEAD OPTIONS }"
    yield "option forwardfor"
    if route.public:
        # Only a proxy on this host is believed about where a request comes from.
        yield "http-request del-header X-Forwarded- -m beg unless { src 127.0.0.1 }"
    # A proxy in front has said where the client called, and our port would contradict it.
    yield "http-request allow if { req.fhdr(X-Forwarded-Proto) -m found }"
    yield "http-request add-header X-Forwarded-Proto http"
    yield "http-request add-header X-Forwarded-Host %[req.fhdr(host)]"
    yield f"http-request add-header X-Forwarded-Port {bind.port}"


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
    header = _text(match.header.replace("'", "\\'"))
    if match.how == "regex":
        test = f"reg -- {_text(f'^(?:{match.value})$')}"
    elif match.value:
        test = f"{'str' if match.how == 'exact' else 'beg'} -- {_text(match.value)}"
    else:
        test = "len 0" if match.how == "exact" else "found"
    return f"req.fhdr({header}) -m {test}"


def _text(given: str) -> str:
    """One word that HAProxy reads back as just these bytes."""
    data = given.encode(errors="replace")
    return re.sub(rb"[^-A-Za-z0-9]", lambda byte: b"\\x%02x" % ord(byte[0]), data).decode()


def _indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _digest(text: str, size: int) -> str:
    return blake2b(text.encode(), digest_size=size).hexdigest()
