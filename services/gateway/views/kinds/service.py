"""Service."""

from collections.abc import Iterator

from tidelog.services.gateway.views.page import Page, field, listed, optional
from tidelog.services.gateway.views.view import (
    Cells,
    Finding,
    Json,
    View,
    condition,
    without_blanks,
)
from tidelog.services.replay.history import History
from tidelog.shared.model.base import Labels
from tidelog.shared.model.common.selector import Selector
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.network.service import (
    MANAGED_BY_ANNOTATION,
    Listener,
    Service,
    ServicePort,
)
from tidelog.shared.model.world import World


class ServiceView(View[Service]):
    def annotations(self) -> Labels:
        service = self.resource
        if not service.steering:
            return service.annotations
        return service.annotations | {MANAGED_BY_ANNOTATION: service.steering.rollout.name}

    def live_spec(self) -> Json:
        return without_blanks({"selector": self.resource.selector})

    def status(self) -> Json:
        return service_status(self.world, self.resource)

    def why_not(self, history: History) -> Iterator[Finding]:
        for problem in name_problems(self.world, self.resource):
            yield Finding(self.resource, "NameUnreachable", f"{problem}.")

    def row(self) -> tuple[Cells, Cells]:
        world, service = self.world, self.resource
        listeners = [listener for _, listener in _listeners(world, service)]
        protocols = {listener.port: listener.protocol for listener in listeners}
        ports = (
            f"{p.port}{f':{p.node_port}' if p.node_port else ''}/{protocols.get(p.port, 'TCP')}"
            for p in service.spec.ports
        )
        addresses = dict.fromkeys(listener.address or "<failed>" for listener in listeners)
        return {
            "TYPE": service.spec.service_type,
            "ADDRESS": ",".join(addresses) or ("<pending>" if service.spec.ports else "None"),
            "PORT(S)": ",".join(ports),
            "PODS": len(_attached(world, service)),
        }, {
            "SELECTOR": Selector(service.selector),
            "MESSAGE": "; ".join(
                [
                    *(each.problem for each in listeners if each.problem),
                    *name_problems(world, service),
                ]
            ),
        }

    def page(self) -> Page:
        world, service = self.world, self.resource
        lines = [
            field("Selector", Selector(service.selector)),
            field("Type", service.spec.service_type),
            field("Name in Pods", f"{service.name}.{service.namespace}.svc.cluster.local"),
            *(field("Problem", problem) for problem in name_problems(world, service)),
        ]
        for port in service.spec.ports:
            own = [
                listener for _, listener in _listeners(world, service) if listener.port == port.port
            ]
            endpoints = _endpoints(world, service, port)
            unreachable = not endpoints and any(
                pod.address_of(port.target) is None for pod in world.pods_behind(service)
            )
            lines += [
                field(
                    "Port",
                    f"{port.name or '<unset>'}  {port.port}/{own[0].protocol if own else 'TCP'}",
                ),
                field("TargetPort", port.target),
                *optional("NodePort", port.node_port),
                *listed("Address", (listener.address for listener in own if listener.address)),
                *(field("Problem", listener.problem) for listener in own if listener.problem),
                *optional("Problem", unreachable and f"its pods declare no port {port.target}"),
                field("Endpoints", ",".join(endpoints)),
            ]
        if (steering := service.steering) and steering.canary:
            share = 100 * steering.weight / steering.out_of
            routes = (
                f"{route.name}: "
                + " and ".join(f"{m.header} {m.how} {m.value!r}" for m in route.matches)
                for route in steering.routes
            )
            lines += [field("Canary", f"{steering.canary}, {share:g}% of requests")]
            lines += listed("Header Routes", routes)
        return lines


def service_status(world: World, service: Service) -> Json:
    listeners = _listeners(world, service)
    problem = "; ".join(str(listener) for _, listener in listeners if listener.problem)
    address = next((listener.address for _, listener in listeners if listener.address), None)
    ports = [
        without_blanks(
            {
                "port": listener.port,
                "protocol": listener.protocol,
                "address": listener.address,
                "router": router,
                "problem": listener.problem,
            }
        )
        for router, listener in listeners
    ]
    return without_blanks(
        {
            "address": address,
            "message": problem,
            "ports": ports,
            "endpoints": [
                a for port in service.spec.ports for a in _endpoints(world, service, port)
            ],
            "conditions": [condition("Listening", bool(address) and not problem, message=problem)],
            "nameProblems": name_problems(world, service),
        }
    )


def _listeners(world: World, service: Service) -> list[tuple[str, Listener]]:
    """Each router's listeners. Those on lost hosts are stale, and used only if no others exist."""
    routers = sorted(service.listeners)
    present = [name for name in routers if (host := world.host(name)) and not host.lost]
    found = [(router, each) for router in present or routers for each in service.listeners[router]]
    return [(router, each) for router, each in found if not each.is_local_only]


def name_problems(world: World, service: Service) -> list[str]:
    return [
        f"On {host.name}, {problem}"
        for host in world.all(Host)
        if not host.lost
        for problem in host.name_problems
        if not problem.name
        or (problem.namespace, problem.name) == (service.namespace, service.name)
    ]


def _attached(world: World, service: Service) -> list[Pod]:
    pods = world.pods_behind(service)
    return [pod for pod in pods if any(each.service == service.ref for each in pod.attachments)]


def _endpoints(world: World, service: Service, port: ServicePort) -> list[str]:
    return [at for pod in _attached(world, service) if (at := pod.address_of(port.target))]
