"""A service's ports and names, as Services."""

import re
from collections.abc import Iterable
from dataclasses import replace

from tidelog.shared.dialects.compose.nodes import each_entry, each_item, is_on
from tidelog.shared.dialects.compose.short_syntax import (
    MAX_PORTS,
    Port,
    exposed_ports,
    published_ports,
)
from tidelog.shared.dialects.compose.translation import Fields, Translation, given, resource_name
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.values import boolean, optional, read, refusal, text
from tidelog.shared.model.network.service import ALIAS, ALIASES, HOST_PORT

_ADDRESS = re.compile(r"(?<![-.\w])([-.\w]++):([1-9][0-9]{0,4})(?![-.\w@])")
_SERVICE_NAME = re.compile(r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?")
_PORT_COST = 50


def selector(name: str) -> Fields:
    return {"app": resource_name(name)}


def called_ports(values: Iterable[str]) -> dict[str, set[int]]:
    """The `host:port` pairs in variables. Compose needs no `expose` for them; a Service does."""
    called: dict[str, set[int]] = {}
    for value in values:
        for host, port in _ADDRESS.findall(value):
            if int(port) <= 65535:
                called.setdefault(host, set()).add(int(port))
    return called


def tcp_ports(service: Place, called: Iterable[int], into: Translation) -> list[Port]:
    """The first is the one that `x-tidelog` sends requests to."""
    ports: dict[Port, None] = {}
    for key, reader in (("expose", exposed_ports), ("ports", published_ports)):
        for at in each_item(service[key]):
            found = read(at, reader)
            if len(ports) + len(found) > MAX_PORTS:
                raise refusal(at, f"makes more than {MAX_PORTS:,} ports. List only those in use")
            into.project.budget.spend(_PORT_COST * len(found), at)
            if found[0].protocol == "tcp":
                ports |= dict.fromkeys(found)
            elif found[0].protocol in {"udp", "sctp"}:
                at.warn("is left out: a Service carries only TCP")
            else:
                at.error("has an unknown protocol. Write tcp or udp")
    if ports:
        ports |= dict.fromkeys(map(Port, sorted(called)))
    # A port that is published needs no private entry as well.
    published = {p.target: p for p in reversed(ports) if p.public or p.published}
    return list({p if p.public or p.published else published.get(p.target, p): 0 for p in ports})


def add_services(name: str, at: Place, ports: list[Port], into: Translation) -> str:
    """Returns the name of the Service that takes the first port's requests from outside."""
    own, public = resource_name(name), [port for port in ports if port.public]
    for alias, place in into.aliases[name].items():
        if _SERVICE_NAME.fullmatch(alias):
            add_service(alias, name, place, [*map(private, ports)], into)
    if len(public) in {0, len(ports)}:
        add_service(own, name, at, ports, into)
        return own
    # All of a Service's ports are public or none is, so the public ones get a second Service.
    add_service(own, name, at, [private(port) if port.public else port for port in ports], into)
    add_service(f"{own}-public", name, at, public, into)
    return f"{own}-public" if ports[0].public else own


def private(port: Port) -> Port:
    return replace(port, published=None, public=False)


def add_service(name: str, of: str, at: Place, ports: list[Port], into: Translation) -> None:
    into.project.budget.spend(_PORT_COST * len(ports), at)
    by_number: dict[int, Fields] = {}
    for port in sorted(ports, key=lambda port: not port.published):
        # A container's port may be published twice, but a Service lists each number once.
        number = port.published if port.target in by_number else port.target
        if number and by_number.get(number, {}).get("nodePort", 0) != port.published:
            if number in by_number:
                raise refusal(at["ports"], f"uses {number} in two ways. Publish another port")
            by_number[number] = given(
                name=f"port-{number}",
                port=number,
                targetPort=port.target,
                nodePort=port.published,
                appProtocol=port.app_protocol,
            )
    spec = given(
        type="NodePort" if any(port.public for port in ports) else None,
        clusterIP=None if ports else "None",
        selector=selector(of),
        ports=list(by_number.values()),
    )
    others = [alias for alias in into.aliases[of] if not _SERVICE_NAME.fullmatch(alias)]
    annotations = {ALIASES: ",".join(others)} if others and name == resource_name(of) else {}
    if any("nodePort" not in port for port in by_number.values()):
        # Under Compose, only a published port takes its number on the host.
        annotations[HOST_PORT] = "random"
    into.add("Service", name, at, metadata=given(annotations=annotations), spec=spec)


def aliases(services: dict[str, Place]) -> dict[str, dict[str, Place]]:
    """The other names by which each service is called."""
    wanted = []
    for name, at in services.items():
        wanted.append((name, name, at))
        places = [at["container_name"], at["hostname"]]
        for network in each_entry(at["networks"]).values():
            places += each_item(network["aliases"])
        wanted += [(name, read(place, text), place) for place in places if place.given]
        for link in each_item(at["links"]):
            target, _, alias = read(link, text).partition(":")
            wanted.append((target, alias, link))
    owners = {resource_name(name): name for name in services}
    found: dict[str, dict[str, Place]] = {name: {} for name in services}
    for name, alias, at in wanted:
        if not alias or name not in services or alias == resource_name(name):
            continue
        if not ALIAS.fullmatch(alias):
            at.warn(f"{quote(alias)} will not resolve. Use letters, digits, '-', '_' and '.'")
        elif owners.setdefault(alias, name) != name:
            at.warn(f"{quote(alias)} leads only to {owners[alias]}, which has that name too")
        else:
            found[name][alias] = at
    return found


def check_networks(root: Place, services: dict[str, Place]) -> None:
    defined = each_entry(root["networks"])
    used: dict[str, None] = {}
    for service in services.values():
        joined = each_entry(service["networks"])
        used |= dict.fromkeys(joined or ["default"])
        for name, at in joined.items():
            if name not in defined and name != "default":
                at.error("is not defined. Add it to the top-level networks")
            for key in ("ipv4_address", "ipv6_address"):
                if at[key].given:
                    at[key].warn("is ignored: a pod has no fixed address. Call it by its name")
    if len(used) > 1:
        root["networks"].warn("these isolate nothing here: every service can reach every other")
    for name in used:
        _check_network(root["networks"][name])


def _check_network(at: Place) -> None:
    if optional(at["internal"], boolean):
        at["internal"].error(
            "is not supported: every pod can reach the outside. Remove it only if that is safe"
        )
    if is_on(at["external"]):
        at["external"].warn("is ignored: pods do not join it, or reach its containers by name")
    if at["driver"].text not in {"", "bridge", "overlay"}:
        at["driver"].error("is not supported: pods are on a bridge network. Remove it")
