"""Compiles the Ingresses of one host into entries of HAProxy's maps. No I/O.

The frontend looks up host + path + `/?` by longest prefix. So a Prefix key ends in `/`, an Exact
key in `/?`, and Exact wins a tie. Every host has a key for `/`, so its requests never reach another
namespace's routes. A value is `SCHEME:BACKEND`, where the scheme is `https` if it is required.

If a host has a regular expression or a rewrite, its only value is `patterns:ID`. ID + path is then
looked up in a second map, in order, and that value may end in `:NEW_PATH`.
"""

import re
import string
from collections.abc import Container
from functools import cache
from typing import NamedTuple
from urllib.parse import quote

from tidelog.services.router.haproxy.config import digest
from tidelog.shared.model.base import Labels, Uid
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


class _Path(NamedTuple):
    match: Match
    path: str
    """As it is in a request, unless it is a regular expression."""
    backend: str
    annotations: Labels
    rewrite: str = ""


class _Level(NamedTuple):
    """What is written for exactly one host or wildcard, or for no host."""

    paths: list[_Path]
    defaults: list[_Path]
    secrets: list[str]


class _Entry(NamedTuple):
    match: Match
    path: str
    value: str
    rewrite: str


def backend_id(namespace: str, backend: IngressBackend) -> str:
    return digest(f"{namespace} {backend.service} {backend.port!r}", 10)


class Compiler:
    """For one state of the world. What several hosts share is worked out only once."""

    def __init__(self, world: World, bad_patterns: Container[str]) -> None:
        self._world = world
        self._bad_patterns = bad_patterns
        self._ingresses_for = cache(self._find_ingresses)
        self._level = cache(self._merge_level)
        self._levels: dict[Uid, dict[str, _Level]] = {}

    def host_table(self, host: str) -> HostTable | None:
        """None if no Ingress names the host."""
        if not (own := self._ingresses_for(host)):
            return None
        namespace = own[0].namespace
        # What a host does not route falls to its wildcard, and then to the rules with no host.
        names = dict.fromkeys((host, wildcard_of(host), ANY_HOST) if host else (ANY_HOST,))
        levels = [self._level(name, namespace if host else None) for name in names]
        paths = [path for level in levels for path in level.paths]
        defaults = (default for level in levels for default in level.defaults)
        paths.append(next(defaults, _Path("Prefix", "", NOT_FOUND, {})))
        has_tls = any(level.secrets for level in levels)
        entries = [_entry(path, has_tls=has_tls) for path in paths]
        secret = next(filter(None, levels[0].secrets), "")
        return HostTable(*_maps(host, entries), namespace, secret)

    def _find_ingresses(self, host: str) -> list[Ingress]:
        """The oldest first."""
        return sorted(self._world.ingresses(host), key=lambda each: (each.created, each.name))

    def _merge_level(self, host: str, namespace: str | None) -> _Level:
        merged = _Level([], [], [])
        for ingress in self._ingresses_for(host):
            if namespace in {None, ingress.namespace}:
                if ingress.uid not in self._levels:
                    self._levels[ingress.uid] = self._by_host(ingress)
                own = self._levels[ingress.uid][host]
                merged.paths.extend(own.paths)
                merged.secrets.extend(own.secrets)
                # An Ingress with no rules exists to be the default.
                position = len(merged.defaults) if ingress.spec.rules else 0
                merged.defaults[position:position] = own.defaults
        merged.paths.sort(key=lambda each: (-len(each.path), each.match != "Exact"))
        return merged

    def _by_host(self, ingress: Ingress) -> dict[str, _Level]:
        spec, namespace, annotations = ingress.spec, ingress.namespace, ingress.annotations
        defaults = []
        if spec.default_backend:
            defaults = [
                _Path("Prefix", "", backend_id(namespace, spec.default_backend), annotations)
            ]
        levels = {host: _Level([], defaults, []) for host in spec.claimed_hosts}
        for (host, match, path), backend, _ in ingress.routes:
            if match != "Regex" or path not in self._bad_patterns:
                sent = path if match == "Regex" else quote(path, safe=_SENT_AS_IS)
                rewrite = _rewrite(path, annotations)
                levels[host].paths.append(
                    _Path(match, sent, backend_id(namespace, backend), annotations, rewrite)
                )
        for tls in spec.tls:
            for host in spec.hosts_of(tls):
                levels[host].secrets.append(tls.secret_name)
        return levels


def _entry(path: _Path, *, has_tls: bool) -> _Entry:
    redirects = ingress_annotations.redirects_to_https(path.annotations, has_tls=has_tls)
    value = f"{'https' if redirects else 'any'}:{path.backend}"
    return _Entry(path.match, path.path, value, path.rewrite)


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
