"""A container's ports, probes and lifecycle hooks."""

from contextlib import suppress
from ipaddress import ip_address

from msgspec.structs import replace

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.struct_reader import ignored, read_struct, rules
from tidelog.shared.manifests.values import integer, list_of, matching, or_empty, text
from tidelog.shared.model.compute.pod_template import Port
from tidelog.shared.model.compute.probes import (
    Exec,
    Grpc,
    Header,
    Hook,
    HttpGet,
    Lifecycle,
    Probe,
    TcpSocket,
)

port_number = integer(1, 65535)
_port_name = matching(
    r"(?=.{1,15}\Z)(?=.*[a-z])[a-z0-9]+(?:-[a-z0-9]+)*",
    "at most 15 lower-case letters, digits or inner '-', with at least one letter",
)
_host_name = matching(
    r"(?=.{1,253}\Z)(?:[-A-Za-z0-9_]{1,63}(?:\.|\Z))+",
    "a host name or an IP address, with no scheme or port",
)
_OWN_HOSTS = {"", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}  # noqa: S104
"""Manifests for `hostNetwork` name the pod itself so. Here, its ports are not the host's."""


def port_or_name(at: Place) -> int | str:
    return port_number(at) if at.text.lstrip("-").isdecimal() else _port_name(at)


def carried_ports(at: Place) -> tuple[Port, ...]:
    def reader(place: Place) -> Port | None:
        if place["protocol"].text == "SCTP":
            place["protocol"].warn("this port is left out: only TCP and UDP are published")
            return None
        return read_struct(Port, place)

    return tuple(port for port in list_of(reader)(at) if port)


def _host(at: Place) -> str:
    if text(at).lower() in _OWN_HOSTS:
        return ""
    with suppress(ValueError):
        if "%" not in at.text:  # An IPv6 zone can be any text.
            return str(ip_address(at.text))
    return _host_name(at)


def _url_path(at: Place) -> str:
    path = matching(r"[^\x00-\x1f\x7f]*", "a path with no control characters")(at)
    return path if path.startswith("/") else f"/{path}"


def _header_value(at: Place) -> str:
    if not text(at).replace("\t", " ").isprintable():
        raise ValueError("has a line break or a control character. Remove it")
    return at.text


def _check_exec(action: Exec, at: Place) -> None:
    if not action.command or not action.command[0]:
        at["command"].error("names no program. Add one")


def _check_one_handler(at: Place, *handlers: str, useless: tuple[str, ...] = ()) -> None:
    given = [name for name in (*handlers, *useless) if at[name].given]
    if len(given) != 1:
        found = " and ".join(given) or "no handler"
        at.error(f"has {found}. Give it exactly one of {', '.join(handlers)}")


def _finish_probe(probe: Probe, at: Place) -> Probe:
    _check_one_handler(at, "exec", "httpGet", "tcpSocket", "grpc")
    # In Kubernetes, a zero in any of these fields means the default.
    defaults = Probe()
    return replace(
        probe,
        period_seconds=probe.period_seconds or defaults.period_seconds,
        timeout_seconds=probe.timeout_seconds or defaults.timeout_seconds,
        success_threshold=probe.success_threshold or defaults.success_threshold,
        failure_threshold=probe.failure_threshold or defaults.failure_threshold,
    )


rules(
    Port,
    {
        "containerPort": port_number,
        "name": or_empty(_port_name),
    },
    others=ignored("hostPort", "Tidelog picks a free port on the host", unless=0)
    | ignored("hostIP", "a pod listens on its host's advertised address"),
)
rules(Exec, finish=_check_exec)
rules(
    Header,
    {"name": matching(r"[-\w!#$%&'*+.^`|~]+", "an HTTP header's name"), "value": _header_value},
)
rules(
    HttpGet,
    {"port": port_or_name, "path": _url_path, "host": _host},
    others=ignored("protocol", "the request is HTTP/1.1", unless="HTTP1"),
)
rules(TcpSocket, {"port": port_or_name, "host": _host})
rules(Grpc, {"port": port_number}, others=ignored("mode", "it uses no TLS", unless="Plaintext"))
rules(Probe, finish=_finish_probe)
rules(
    Hook,
    others=ignored("tcpSocket", "a hook cannot use it, in Kubernetes either"),
    finish=lambda _, at: _check_one_handler(at, "exec", "httpGet", "sleep", useless=("tcpSocket",)),
)
rules(
    Lifecycle,
    others=ignored("postStart", "only preStop hooks are run")
    | ignored("stopSignal", "a container is stopped with SIGTERM", unless="SIGTERM"),
    finish=lambda lifecycle, _: Lifecycle() if lifecycle.pre_stop == Hook() else lifecycle,
)
