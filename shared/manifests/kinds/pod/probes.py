"""A container's ports, probes and lifecycle hooks."""

from msgspec.structs import replace

from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.struct_reader import dropped, ignored, reader_of, rules
from tidelog.shared.manifests.values import choice, integer, matching, or_empty, read, text
from tidelog.shared.model.base import Value
from tidelog.shared.model.compute.pod_template import (
    Exec,
    Header,
    Hook,
    HttpGet,
    Lifecycle,
    Port,
    Probe,
    TcpSocket,
)

port_number = integer(1, 65535)
_port_name = matching(
    r"(?=.{1,15}\Z)(?=.*[a-z])[a-z0-9]+(?:-[a-z0-9]+)*",
    "at most 15 lower-case letters, digits or inner '-', with at least one letter",
)
_OWN_HOST = ignored("host", "the pod's own address is used")


def port_or_name(at: Place) -> int | str:
    return port_number(at) if at.text.lstrip("-").isdecimal() else _port_name(at)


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


def _check_one_handler(at: Place, *handlers: str) -> None:
    given = [name for name in handlers if at[name].given]
    if len(given) != 1:
        found = " and ".join(given) or "no handler"
        at.error(f"has {found}. Give it exactly one of {', '.join(handlers[:3])}")


class _Grpc(Value):
    port: int
    service: str = ""


def _finish_probe(probe: Probe, at: Place) -> Probe:
    _check_one_handler(at, "exec", "httpGet", "tcpSocket", "grpc")
    if at["grpc"].given:
        port = read(at["grpc"], reader_of(_Grpc)).port
        at["grpc"].warn(
            "is run as a tcpSocket probe, which only sees that the port is open. "
            "For a full check, use exec with a gRPC client"
        )
        probe = replace(probe, tcp_socket=TcpSocket(port))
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
        "protocol": choice("TCP", "UDP", unsupported=("SCTP",)),
    },
    others=ignored("hostPort", "Tidelog picks a free port on the host", unless=0)
    | ignored("hostIP", "a pod listens on its host's advertised address"),
)
rules(Exec, finish=_check_exec)
rules(
    Header,
    {"name": matching(r"[-\w!#$%&'*+.^`|~]+", "an HTTP header's name"), "value": _header_value},
)
rules(HttpGet, {"port": port_or_name, "path": _url_path}, others=_OWN_HOST)
rules(TcpSocket, {"port": port_or_name}, others=_OWN_HOST)
rules(_Grpc, {"port": port_number})
rules(
    Probe,
    others=dropped("grpc"),
    finish=_finish_probe,
)
rules(
    Hook,
    others=ignored("tcpSocket", "a hook cannot use it, in Kubernetes either"),
    finish=lambda _, at: _check_one_handler(at, "exec", "httpGet", "sleep", "tcpSocket"),
)
rules(
    Lifecycle,
    others=ignored("postStart", "only preStop hooks are run")
    | ignored("stopSignal", "a container is stopped with SIGTERM", unless="SIGTERM"),
    finish=lambda lifecycle, _: Lifecycle() if lifecycle.pre_stop == Hook() else lifecycle,
)
