"""Keeps the proxy in step with Services and pods, and drains pods without losing a request.

PodAttached is logged before a pod is added to the proxy, and PodDrained only after the proxy has
finished with it. So the log shows an attachment whenever a pod may have a request, and a router can
be killed at any moment and resume from the log.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from tidelog.services.router.routes import Route, routes_of
from tidelog.shared.model.base import Resource, Seconds, Uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Attachment, Pod
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.host_reports import Link, RouterReport
from tidelog.shared.model.network.ingress import Ingress, IngressStatus
from tidelog.shared.model.network.service import Listener, Service
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.rules.replacements import to_disconnect
from tidelog.shared.rules.service_selection import services_of
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import wait_at_most

_PER_COMMIT = 500
_FIRST_RETRY: Seconds = 0.01
_MAX_RETRY: Seconds = 0.25
_RESYNC: Seconds = 2.0


class Applied(NamedTuple):
    listeners: Sequence[Listener]
    """The resulting listener of each route, in the routes' order."""
    in_use: set[Link]
    """The pods that have requests, or can still get one."""
    problem: str = ""
    """Why the proxy is not serving the routes, if it is not."""
    ingress: IngressStatus = IngressStatus()
    """Where Ingresses are served."""


class ProxyUnavailable(Exception):
    """The proxy cannot be queried or configured right now, though it may still be serving."""


class Proxy(Protocol):
    async def apply(self, routes: Sequence[Route]) -> Applied:
        """Route new requests by exactly these routes. It is cheap if nothing has changed."""


class Router:
    def __init__(
        self, runtime: Runtime, name: str, proxy: Proxy, resync: Seconds | None = _RESYNC
    ) -> None:
        self._resync = resync
        self.routes: list[Route] = []
        self._runtime = runtime
        self._world = runtime.world
        self._name = name
        self._proxy = proxy
        self._by_service: dict[Uid, list[Route]] = {}
        self._routed: dict[Uid, set[Uid]] = {}
        self._attached: dict[Uid, set[Uid]] = defaultdict(set)
        self._stale: set[Uid] = set()
        self._changed = asyncio.Event()
        self._has_ingress = False

    def wake(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        with self._runtime.replica.listening(self._on_commit):
            for resource in (*self._world.all(Service), *self._world.all(Pod)):
                self._note(resource)
            pause = _FIRST_RETRY
            while True:
                self._changed.clear()
                retry = await self._reconcile()
                pause = min(2 * pause, _MAX_RETRY) if retry else _FIRST_RETRY
                # Resync even when idle, since HAProxy can die and a busy port can become free.
                idle_wait = self._resync if self.routes or self._has_ingress else None
                await wait_at_most(self._changed, pause if retry else idle_wait)

    def _on_commit(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            self._note(resource)
        if self._stale:
            self._changed.set()

    def _note(self, resource: Resource) -> None:
        match resource:
            case Service():
                self._stale.add(resource.uid)
            case Ingress():
                used = (self._world.find(Service, resource.namespace, t) for t in resource.uses())
                self._stale.update(service.uid for service in used if service)
            case Scaler() | Workload():
                self._note_scaling(resource)
            case Host():
                for pod in self._world.pods_on(resource.name):
                    self._note(pod)
            case Pod():
                if resource.ready:
                    self._stale.update(s.uid for s in self._world.services_selecting(resource))
                for attachment in resource.attachments:
                    if attachment.router == self._name:
                        self._attached[attachment.service.uid].add(resource.uid)
                        self._stale.add(attachment.service.uid)

    def _note_scaling(self, resource: Scaler | Workload) -> None:
        """Either can change whether a Service holds its requests."""
        target: Resource | None = resource
        if isinstance(resource, Scaler):
            # It may have had another target before.
            self._stale.update(route.service.uid for route in self.routes if route.holds_requests)
            target = self._world.find(Workload, resource.namespace, resource.spec.target)
        if isinstance(target, Workload) and not target.owner:
            self._stale.update(service.uid for service in services_of(self._world, target))

    async def _reconcile(self) -> bool:
        """Returns whether to retry soon: the proxy is unavailable, or a pod is draining."""
        await self._update_routes()
        try:
            applied = await self._proxy.apply(self.routes)
        except ProxyUnavailable as error:
            self._runtime.problem = str(error)
            return True
        self._runtime.problem = applied.problem
        self._has_ingress = applied.ingress != IngressStatus()
        await self._record_listeners(applied.listeners)
        return await self._record_drains(applied.in_use)

    async def _update_routes(self) -> None:
        """Attach first, so that a switch of versions never finds a Service with no pod."""
        stale, self._stale = sorted(self._stale), set()
        if not stale:
            return
        wanted = [
            (service, self._world.pods_behind(service))
            for uid in stale
            if (service := self._world.get(Service, uid))
        ]
        new = [(s.uid, p.uid) for s, pods in wanted for p in pods if not self._is_attached(s, p)]
        for first in range(0, len(new), _PER_COMMIT):
            links = tuple(new[first : first + _PER_COMMIT])
            await self._runtime.submit(RouterReport(self._name, to_attach=links))
        for uid in stale:
            self._routed.pop(uid, None)
            if uid not in self._world.resources:
                self._by_service.pop(uid, None)
        for service, pods in wanted:
            attached = [pod for pod in pods if self._is_attached(service, pod)]
            self._routed[service.uid] = {pod.uid for pod in attached}
            overdue = to_disconnect(self._world, self._attached.get(service.uid, ()))
            self._by_service[service.uid] = [
                replace(route, disconnect=overdue)
                for route in routes_of(self._world, self._name, service, attached)
            ]
        self.routes = [route for routes in self._by_service.values() for route in routes]

    def _is_attached(self, service: Service, pod: Pod) -> bool:
        current = self._world.get(Pod, pod.uid)
        return current is not None and Attachment(self._name, service.ref) in current.attachments

    async def _record_listeners(self, listeners: Sequence[Listener]) -> None:
        found: dict[Uid, tuple[Listener, ...]] = dict.fromkeys(self._by_service, ())
        for route, listener in zip(self.routes, listeners, strict=True):
            found[route.service.uid] += (listener,)
        changed = {
            uid: own
            for uid, own in found.items()
            if (service := self._world.get(Service, uid))
            and service.listeners.get(self._name, ()) != own
        }
        if changed:
            await self._runtime.submit(RouterReport(self._name, listeners=changed))

    async def _record_drains(self, in_use: set[Link]) -> bool:
        """Returns whether any pod is still draining."""
        leaving = sorted(
            (service, pod)
            for service, pods in self._attached.items()
            for pod in pods - self._routed.get(service, set())
        )
        idle = tuple(link for link in leaving if link not in in_use)[:_PER_COMMIT]
        if idle:
            answer = await self._runtime.submit(RouterReport(self._name, drained=idle))
            if not answer.errors:
                for service, pod in idle:
                    self._attached[service].discard(pod)
                    if not self._attached[service]:
                        del self._attached[service]
        return len(idle) < len(leaving)
