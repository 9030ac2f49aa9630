"""Compiles the Ingresses of one host into entries of HAProxy's maps. No I/O.

The frontend looks up host + path + `/?` by longest prefix. So a Prefix key ends in `/`, an Exact
key in `/?`, and Exact wins a tie. Every host has a key for `/`, so its requests never reach another
namespace's routes. A value is `SCHEME:BACKEND`, where the scheme is `https` if it is required.

If a host has a regular expression or a rewrite, its only value is `patterns:ID`. ID + path is then
looked up in a second map, in order, and that value may end in `:NEW_PATH`.
"""

import re
import string
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote

from tidelog.services.router.haproxy.config import digest
from tidelog.shared.model.base import Labels
from tidelog.shared.model.network import ingress_annotations
from tidelog.shared.model.network.ingress import (
    ANY_HOST,
    Ingress,
    IngressBackend,
    Match,
    wildcard_of,
)
from tidelog.shared.model.world import World

NOT_FOUND = "none"
PATTERNS = "patterns"

_SENT_AS_IS = string.punctuation.replace("?", "").replace("#", "")


class HostTable(NamedTuple):
    routes: dict[str, str]
    patterns: dict[str, str]
    namespace: str
    secret: str
    """The name of its certificate's Secret, if it has one."""


class _Entry(NamedTuple):
    match: Match
    path: str
    """As it is in a request, unless it is a regular expression."""
    value: str
    rewrite: str = ""


def backend_id(namespace: str, backend: IngressBackend) -> str:
    return digest(f"{namespace} {backend.service} {backend.port!r}", 10)


def host_table(world: World, host: str, bad_patterns: Container[str]) -> HostTable | None:
    """None if no Ingress names the host."""
    own = _naming(world, host)
    if not own:
        return None
    namespace = own[0].namespace
    # What a host does not route falls to its wildcard, and then to the rules with no host.
    levels = {host: own}
    for level in (wildcard_of(host), ANY_HOST) if host else ():
        levels[level] = [each for each in _naming(world, level) if each.namespace == namespace]
    has_tls = any(True for level in levels for _ in _secrets(levels[level], level))

    def value(backend: str, annotations: Labels) -> str:
        redirects = ingress_annotations.redirects_to_https(annotations, has_tls=has_tls)
        return f"{'https' if redirects else 'any'}:{backend}"

    entries = []
    for level, ingresses in levels.items():
        found = [
            _Entry(
                key.match,
                key.path if key.match == "Regex" else quote(key.path, safe=_SENT_AS_IS),
                value(backend_id(ingress.namespace, backend), ingress.annotations),
                _rewrite(key.path, ingress.annotations),
            )
            for ingress in ingresses
            for key, backend, _ in ingress.routes
            if key.host == level and not (key.match == "Regex" and key.path in bad_patterns)
        ]
        entries += sorted(found, key=lambda each: (-len(each.path), each.match != "Exact"))
    defaults = (
        value(backend_id(each.namespace, each.spec.default_backend), each.annotations)
        for ingresses in levels.values()
        for each in sorted(ingresses, key=lambda each: bool(each.spec.rules))
        if each.spec.default_backend
    )
    entries.append(_Entry("Prefix", "", next(defaults, value(NOT_FOUND, {}))))
    secret = next(filter(None, _secrets(own, host)), "")
    return HostTable(*_maps(host, entries), namespace, secret)


def _naming(world: World, host: str) -> list[Ingress]:
    """The oldest first."""
    return sorted(world.ingresses(host), key=lambda each: (each.created, each.name))


def _secrets(ingresses: Iterable[Ingress], host: str) -> Iterator[str]:
    for spec in (each.spec for each in ingresses):
        yield from (tls.secret_name for tls in spec.tls if host in spec.hosts_of(tls))


def _rewrite(path: str, annotations: Labels) -> str:
    """As in ingress-nginx, a path that equals the target is not rewritten."""
    target = annotations.get(ingress_annotations.REWRITE_TARGET, "")
    return "" if target.rstrip("/") == path.rstrip("/") else target


def _maps(host: str, entries: list[_Entry]) -> tuple[dict[str, str], dict[str, str]]:
    """The first of the entries that matches a request must get it."""
    start = f"{host[2:]}*" if host.startswith("*") else host
    if any(each.match == "Regex" or each.rewrite for each in entries):
        # A new ID for each change, so that the new patterns can be added beside the old.
        name = digest(repr((host, entries)), 8)
        patterns: dict[str, str] = {}
        for each in entries:
            patterns.setdefault(f"^{name}{_pattern(each)}", each.value + _replacement(each.rewrite))
        return {f"{start}/": f"{PATTERNS}:{name}"}, patterns
    routes: dict[str, str] = {}
    for each in entries:
        key = f"{start}{each.path}/{'?' if each.match == 'Exact' else ''}"
        prefixes = (key[: slash.end()] for slash in re.finditer("/", key))
        if not any(prefix in routes for prefix in prefixes):
            routes.setdefault(key, each.value)
    return routes, {}


def _pattern(entry: _Entry) -> str:
    if entry.match == "Regex":
        return f"(?i:{entry.path})"
    return _escape(entry.path) + ("$" if entry.match == "Exact" else "(?:/|$)")


def _replacement(target: str) -> str:
    parts = re.split(r"\$([1-9])", target)
    escaped = (f"\\{part}" if index % 2 else _escape(part) for index, part in enumerate(parts))
    return f":{''.join(escaped)}" if target else ""


def _escape(text: str) -> str:
    """Both a regular expression and a replacement read this back as the same ASCII text."""
    return re.sub(r"[^A-Za-z0-9/]", lambda found: f"\\x{ord(found[0]):02x}", text)
