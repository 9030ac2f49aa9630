"""The fields that have a grammar of their own: commands, ports, sizes and durations."""

import re
from dataclasses import dataclass
from fractions import Fraction
from ipaddress import ip_address
from math import ceil

from tidelog.shared.dialects.compose.nodes import check_fields, node_of
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.values import optional, text

MAX_PORTS = 1000
_WORD_PART = re.compile(
    r"""(?P<space>[ \t\r\n]+)|'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*+)"|\\(?P<escaped>.)"""
    r"""|(?P<plain>`[^`]*`|\$\([^()]*\)|[^'"\\;&|<>`()])|(?P<operator>[;&|<>])|.""",
    re.DOTALL,
)
_ESCAPES = {"n": "\n", "t": "\t"}
_PORT = re.compile(r"(?:(?:(?P<ip>.*):)?(?P<host>[-0-9]*):)?(?P<target>[-0-9]+)(?:/(?P<via>\w+))?")
_AMOUNT = r"[0-9]{1,15}(?:\.[0-9]{1,15})?"
_SECONDS = {"ns": "1e-9", "us": "1e-6", "ms": "1e-3", "s": "1", "m": "60", "h": "3600"}
_SECONDS |= {"d": "86400", "w": "604800"}
_DURATION = re.compile(rf"({_AMOUNT})({'|'.join(_SECONDS)})")


def words(at: Place) -> list[str]:
    """Split a command as Compose does: with a shell's quoting, but with no shell."""
    found: list[list[str]] = [[]]
    for part in _WORD_PART.finditer(text(at)):
        kind = part.lastgroup
        if kind is None:
            raise ValueError("has an unclosed quote or a bare bracket. Write it as a list of words")
        if kind == "operator" or (part[0] == "#" and not found[-1]):
            at.warn(f"is cut at its first {part[0]}, as Compose cuts it. Run it with sh -c '...'")
            if part[0] == ">" and "".join(found[-1]).isdecimal():
                found.pop()
            break
        if kind == "space":
            found.append([])
        elif kind == "double":
            found[-1].append(re.sub(r"(?s)\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), part[kind]))
        else:
            piece = part[kind]
            found[-1].append(_ESCAPES.get(piece, piece) if kind == "escaped" else piece)
    return ["".join(word) for word in found if word]


def variable_text(at: Place) -> str:
    """Compose gives a program YAML's reading of an unquoted value, so True arrives as true."""
    value = text(at)
    if at.node.quoted or node_of(at).written != value:
        return value
    if value in {"True", "TRUE", "False", "FALSE"}:
        return value.lower()
    if re.fullmatch(r"[-+]?0[0-7]{1,20}", value):
        return str(int(value, 8))
    if re.fullmatch(r"[-+]?(?:0x[0-9a-fA-F]{1,15}|0o[0-7]{1,20}|[1-9](?:_?[0-9]){0,17})", value):
        return str(int(value, 0))
    if re.fullmatch(r"[-+]?[0-9]{1,6}\.[0-9]{1,9}|[0-9]e[0-5]", value):
        return str(float(value)).removesuffix(".0")
    return value


def seconds(at: Place) -> int:
    """Rounded up, as manifests have whole seconds."""
    value = text(at)
    if value != "0" and (not value or len(value) > 80 or _DURATION.sub("", value)):
        raise ValueError(f"{quote(value)} is not a duration. Write one such as 30s or 1m30s")
    return ceil(sum(Fraction(n) * Fraction(_SECONDS[u]) for n, u in _DURATION.findall(value)))


def byte_count(at: Place) -> int:
    if not (size := re.fullmatch(rf"({_AMOUNT}) ?(?:([kmgt])i?)?b?", text(at).lower())):
        raise ValueError(f"{quote(at.text)} is not a size. Write one such as 512m or 2g")
    return int(Fraction(size[1]) * 1024 ** " kmgt".index(size[2] or " "))


def millicores(at: Place) -> int:
    if not re.fullmatch(rf"{_AMOUNT}|\.[0-9]{{1,15}}", text(at)):
        raise ValueError(f"{quote(at.text)} is not a number of CPUs. Write one such as 0.5")
    return ceil(Fraction(at.text) * 1000)


@dataclass(frozen=True)
class Port:
    target: int
    published: int | None = None
    protocol: str = "tcp"
    public: bool = False
    app_protocol: str = ""


def exposed_ports(at: Place) -> list[Port]:
    numbers, _, protocol = text(at).partition("/")
    return [Port(target, protocol=protocol.lower() or "tcp") for target in _range(numbers)]


def published_ports(at: Place) -> list[Port]:
    app_protocol = ""
    if isinstance(at.node.value, dict):
        fields = ("host_ip", "published", "target", "protocol")
        check_fields(at, (*fields, "app_protocol", "mode", "name"))
        address, host, target, protocol = (optional(at[field], text) for field in fields)
        app_protocol = at["app_protocol"].text
    elif short := _PORT.fullmatch(text(at)[:200]):
        address, host, target, protocol = short.groups()
    else:
        raise ValueError(f"{quote(at.text)} is not a port. Write 8080:80, or 127.0.0.1:8080:80")
    targets = _range(target or "")
    hosts: list[int | None] = [*_range(host)] if host and host != "0" else [None] * len(targets)
    if len(targets) == 1 < len(hosts):
        at.warn(f"is published on {hosts[0]}, not on any port of the range. Write that one")
    elif len(hosts) != len(targets):
        raise ValueError("has ranges of different lengths. Make them the same")
    public = _is_public(address)
    return [
        Port(number, published, (protocol or "tcp").lower(), public, app_protocol)
        for number, published in zip(targets, hosts, strict=False)
    ]


def _range(numbers: str) -> range:
    match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", numbers)
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]) <= 65535:
        raise ValueError(f"{quote(numbers)} is not a port. Write 1 to 65535, or a range of them")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _is_public(host_ip: str | None) -> bool:
    try:
        address = ip_address((host_ip or "::").strip("[]"))
    except ValueError:
        raise ValueError("does not start with an IP address. Write 127.0.0.1, or none") from None
    if not address.is_loopback and not address.is_unspecified:
        raise ValueError(
            "is bound to one address, and a Service listens on loopback or on all of them. "
            "Write 127.0.0.1, or remove the address and use a firewall"
        )
    return address.is_unspecified
