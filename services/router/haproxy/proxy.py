"""Reconciles a running HAProxy with the routes.

Each pass reads HAProxy's actual state and corrects the difference. The configuration files are
written first, so that an HAProxy that restarts comes up with the right routes.
"""

import asyncio
import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from typing import NamedTuple

import structlog
from msgspec.structs import replace

from tidelog.services.router.haproxy import config as haproxy_config
from tidelog.services.router.haproxy.binary import Binary, BinaryMissing
from tidelog.services.router.haproxy.config import Bind, Frontend, uid_in
from tidelog.services.router.haproxy.dns import Resolver
from tidelog.services.router.haproxy.listening_sockets import ListeningSockets
from tidelog.services.router.haproxy.ports import PortAllocator
from tidelog.services.router.haproxy.runtime_api import Master, Status, Worker
from tidelog.services.router.ingress import frontend as ingress_frontend
from tidelog.services.router.ingress.ports import place
from tidelog.services.router.ingress.sync import Plan, Sync
from tidelog.services.router.router import Applied, ProxyUnavailable
from tidelog.services.router.routes import Route
from tidelog.shared.config import HAPROXY_CONFIGURATION, RouterConfig
from tidelog.shared.model.log.host_reports import Link
from tidelog.shared.model.network.ingress import IngressStatus
from tidelog.shared.model.network.service import Listener
from tidelog.shared.runtime.files import write_atomically

_START_SECONDS = 5.0
# HAProxy 2.6 can crash if a server is deleted while the end of a response still refers to it.
_DELETE_AFTER_SECONDS = 60.0
_NOT_IN_MAP = "entry not found."
_SCRIPTS = {
    name: files(__package__).joinpath(name).read_bytes()
    for name in (haproxy_config.HOLD_SCRIPT, haproxy_config.BAD_GATEWAY_SCRIPT)
}

logger = structlog.get_logger()


class _ServedIngress(NamedTuple):
    plan: Plan
    ports: ingress_frontend.Ports


class HAProxy:
    def __init__(self, config: RouterConfig) -> None:
        self.master = Master(config.directory)
        self.sockets = ListeningSockets(config.directory)
        self._config = config
        self.binary = Binary(config)
        self._resolver = Resolver()
        self._ingress = Sync(config.directory)
        self._rendered: tuple[list[Frontend], str] | None = None
        self._files: dict[str, bytes] = {}
        self._shares: dict[tuple[int, str], int] = {}
        self._idle_since: dict[tuple[str, str], float] = {}

    async def apply(self, routes: Sequence[Route], ingress: Plan | None = None) -> Applied:
        """`ingress` is None if there is no Ingress, and then none of its ports is opened."""
        status = await self._status()
        was_started = (self._config.directory / HAPROXY_CONFIGURATION).exists
        if not (status or routes or ingress or was_started()):
            return Applied((), set())
        bound = dict(
            map(haproxy_config.read_frontend_name, status.current.frontends if status else ())
        )
        # Where HAProxy has a container of its own, its pid means nothing here.
        pid = status.pid if status and self._config.start_haproxy else None
        ports, listening = None, IngressStatus()
        if ingress:
            ports, listening = place(self._config, routes, bound, pid)
        ingress_ports = [port.bind.port for port in ports or ()]
        placed = PortAllocator(self._config, bound, ingress_ports, pid).choose(routes)
        listeners, frontends = await self._frontends(routes, placed)
        served = _ServedIngress(ingress, ports) if ingress and ports else None
        status = await self._release_moving_ports(status, bound.values(), frontends, served)
        status, load_error = await self._load(status, frontends, served)
        if status and await self._update_servers(status.current, frontends):
            status = await self.master.status()
        if status:
            await self._disconnect(status, frontends)
            await self.sockets.hold(_ports(status.current))
        if served and (
            problem := await self._update_ingress(status, frontends, served, load_error)
        ):
            listening = IngressStatus(problems=(problem,))
        elif not served and not load_error:
            self._ingress.remove()
        serving = set(status.current.frontends if status else ())
        for frontend in frontends:
            if frontend.name not in serving and frontend.route.name in listeners:
                listeners[frontend.route.name] = _not_listening(frontend.route.listener, load_error)
        in_use = set(_in_use(status)) if status else set()
        return Applied(list(listeners.values()), in_use, load_error, listening)

    async def _status(self) -> Status | None:
        try:
            status = await self.master.status()
        except ProxyUnavailable:
            # If HAProxy hangs, it takes a supervisor to replace it.
            with suppress(OSError):
                await self._start_supervisor()
            raise
        if status is None and self.sockets.held:
            status, _ = await self._start()
            if status is None:
                self.sockets.release()  # Clients are better refused than kept waiting.
        return status

    async def _frontends(
        self, routes: Sequence[Route], placed: dict[str, tuple[Listener, Bind]]
    ) -> tuple[dict[str, Listener], list[Frontend]]:
        listeners, frontends = {}, []
        for route in routes:
            listener, bind = placed[route.name]
            usable, problem = await self._usable(route)
            if problem and bind != haproxy_config.NO_PORT:
                listener = replace(listener, problem=problem)
            frontends += haproxy_config.parts(Frontend(usable, bind))
            listeners[route.name] = listener
        return listeners, frontends

    async def _release_moving_ports(
        self,
        status: Status | None,
        bound: Iterable[Bind],
        frontends: list[Frontend],
        ingress: _ServedIngress | None,
    ) -> Status | None:
        """A port that moves between loopback and all addresses must be released first."""
        hosts = {bind.port: bind.host for bind in bound}

        def stays(bind: Bind) -> bool:
            return hosts.get(bind.port, bind.host) == bind.host

        staying = [frontend for frontend in frontends if stays(frontend.bind)]
        ingress_moves = ingress and not all(stays(port.bind) for port in ingress.ports)
        if len(staying) < len(frontends) or ingress_moves:
            status, _ = await self._load(status, staying, None if ingress_moves else ingress)
        return status

    async def _update_ingress(
        self, status: Status | None, frontends: list[Frontend], ingress: _ServedIngress, error: str
    ) -> str:
        """Returns why Ingresses are not served, if they are not."""
        if not status or any(port.name not in status.current.frontends for port in ingress.ports):
            return error or "HAProxy has not loaded it yet"
        backends = ingress_frontend.backends([route for route, _ in frontends])
        try:
            await self._ingress.update(status.current.pid, ingress.plan, backends)
        except ProxyUnavailable as failure:
            # Pods must still be drained. The next pass reads HAProxy's state again.
            return str(failure)
        return ""

    async def _usable(self, route: Route) -> tuple[Route, str]:
        """With IP addresses, and without the header routes that HAProxy would refuse."""
        headers, problems = [], []
        for each in route.headers:
            try:
                validation_error = await self.binary.validation_error(each)
            except BinaryMissing as missing:
                validation_error = str(missing)
            if validation_error:
                problems.append(f"the header route {each.name!r} is left out: {validation_error}")
            else:
                headers.append(each)
        holds_requests = False
        with suppress(BinaryMissing):
            holds_requests = route.holds_requests and await self.binary.has_lua()
            if route.holds_requests and not holds_requests:
                problems.append("this HAProxy lacks Lua, so a request that finds no pod gets a 503")
        usable = dataclasses.replace(
            route,
            holds_requests=holds_requests,
            stable=await self._resolver.resolve(route.stable),
            canary=None if route.canary is None else await self._resolver.resolve(route.canary),
            headers=tuple(headers),
        )
        return usable, "; ".join(problems)

    async def _load(
        self, status: Status | None, frontends: list[Frontend], ingress: _ServedIngress | None
    ) -> tuple[Status | None, str]:
        """Start or reload HAProxy if needed.

        Returns its state, and the error to show if it failed.
        """
        routes = [route for route, _ in frontends]
        sections = ingress_frontend.sections(ingress.ports, routes) if ingress else ""
        wanted = haproxy_config.structure_hash(frontends, sections)
        try:
            if ingress:
                will_load = not status or status.current.structure_hash != wanted
                backends = ingress_frontend.backends(routes)
                self._ingress.write(ingress.plan, backends, repair=will_load)
            self._write(frontends, sections)
        except OSError as error:
            raise ProxyUnavailable(f"cannot write HAProxy's configuration: {error}") from error
        if status is None:
            if not frontends and not ingress:
                return None, ""
            # One that was already starting has read the old configuration, and needs the reload.
            status, problem = await self._start()
            if status is None:
                return None, problem
        with suppress(OSError):
            await self._start_supervisor()  # It may have died, and left HAProxy running.
        failures = status.failed_reloads
        if status.current.structure_hash == wanted:
            return status, ""
        logger.info("reloading HAProxy")
        self.sockets.release()  # The reload may free a port.
        # HAProxy 3 replies after the reload, but 2.6 closes the connection at once.
        with suppress(ProxyUnavailable):
            await self.master.reload()
        after = await self._until(
            lambda s: s.current.structure_hash == wanted or s.failed_reloads > failures
        )
        if after is None:
            raise ProxyUnavailable("HAProxy did not come back from a reload")
        if after.current.structure_hash == wanted:
            self._remove_stale_sockets(frontends)
            return after, ""
        return after, f"HAProxy refused the change. See its log, in {self._config.directory}"

    async def _start(self) -> tuple[Status | None, str]:
        try:
            await self.binary.path()
            await self._start_supervisor()
        except (BinaryMissing, OSError) as error:
            return None, str(error)
        status = await self._until(lambda _: True)
        return status, "" if status else "HAProxy is not running. Its log may say why"

    async def _start_supervisor(self) -> None:
        if self._config.start_haproxy:
            await asyncio.to_thread(self._config.start_haproxy)

    async def _until(self, condition: Callable[[Status], bool]) -> Status | None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            with suppress(ProxyUnavailable):
                if (status := await self.master.status()) and condition(status):
                    return status
            await asyncio.sleep(0.01)
        return await self.master.status()

    def _write(self, frontends: list[Frontend], ingress: str) -> None:
        """Writes each file that differs from what it should hold, and so repairs a damaged one."""
        if (frontends, ingress) != self._rendered:
            self._files = {
                **_SCRIPTS,
                haproxy_config.SHARES: haproxy_config.shares(frontends).encode(),
                HAPROXY_CONFIGURATION: haproxy_config.configuration(frontends, ingress).encode(),
            }
            self._rendered = frontends, ingress
        for name, content in self._files.items():
            path = self._config.directory / name
            if not path.exists() or path.read_bytes() != content:
                write_atomically(path, content, 0o644)

    def _remove_stale_sockets(self, frontends: list[Frontend]) -> None:
        names = {route.name for route, _ in frontends}
        for socket in self._config.directory.rglob("*-*.sock"):
            if socket.stem not in names:
                socket.unlink(missing_ok=True)

    async def _update_servers(self, worker: Worker, frontends: list[Frontend]) -> bool:
        """Change pods and shares with no reload. Returns whether there was anything to change."""
        wanted = {
            (backend, name): options
            for route, _ in frontends
            for backend, servers in haproxy_config.backends(route).items()
            if backend in worker.backends
            for name, options in servers.items()
        }
        shares = {
            (worker.pid, route.name): route.share
            for route, _ in frontends
            if f"{route.name}-{haproxy_config.STABLE}" in worker.backends
            if route.share is not None
        }
        # Add servers, then set shares, then remove servers, so that no request meets an empty
        # backend.
        additions = list(_additions(worker, wanted))
        share_updates = [
            f"set map {haproxy_config.SHARES} {key[1]} {share}"
            for key, share in shares.items()
            if self._shares.get(key) != share
        ]
        leaving = [
            key for key, stats in worker.servers.items() if stats.enabled and key not in wanted
        ]
        # The exception: when the stable version is replaced, its old pods are removed before the
        # canary's share returns to the stable backend.
        filled = {backend for backend, _ in wanted if backend.endswith(haproxy_config.STABLE)}
        early = [f"disable server {b}/{name}" for b, name in leaving if b in filled]
        late = [f"disable server {b}/{name}" for b, name in leaving if b not in filled]
        self._shares = {}
        for commands in (additions, early + share_updates, late):
            if errors := await self.master.execute(worker, commands):
                if _NOT_IN_MAP in errors:
                    # HAProxy started from a damaged map file, which has since been rewritten.
                    await self.master.reload()
                raise ProxyUnavailable(f"HAProxy refused a change: {errors[0]}")
        self._shares = shares
        # HAProxy refuses to delete a server that still has a connection. A later pass retries.
        await self.master.execute(worker, self._deletions(worker, wanted))
        return bool(additions or leaving)

    async def _disconnect(self, status: Status, frontends: list[Frontend]) -> None:
        overdue = {(route.service.uid, pod) for route, _ in frontends for pod in route.disconnect}
        for worker in (status.current, *status.old) if overdue else ():
            commands = [
                f"shutdown sessions server {backend}/{name}"
                for (backend, name), stats in worker.servers.items()
                if stats.requests and (uid_in(backend), uid_in(name)) in overdue
            ]
            await self.master.execute(worker, commands)

    def _deletions(self, worker: Worker, wanted: dict[tuple[str, str], str]) -> list[str]:
        now = time.monotonic()
        self._idle_since = {
            key: self._idle_since.get(key, now)
            for key, stats in worker.servers.items()
            if key not in wanted and not stats.enabled and not stats.requests
        }
        return [
            f"del server {backend}/{name}"
            for (backend, name), since in self._idle_since.items()
            if now - since > _DELETE_AFTER_SECONDS
        ]


def _additions(worker: Worker, wanted: dict[tuple[str, str], str]) -> Iterator[str]:
    for (backend, name), options in wanted.items():
        stats = worker.servers.get((backend, name))
        if stats is None:
            yield f"add server {backend}/{name} {options}"
        if stats is None or not stats.enabled:
            yield f"enable health {backend}/{name}"
            yield f"enable server {backend}/{name}"


def _ports(worker: Worker) -> list[int]:
    """The Ingress's come first."""
    names = sorted(worker.frontends, key=lambda name: not name.startswith("ingress-"))
    return [bind.port for _, bind in map(haproxy_config.read_frontend_name, names) if bind.port]


def _in_use(status: Status) -> Iterator[Link]:
    for worker in (status.current, *status.old):
        for (backend, name), stats in worker.servers.items():
            # A worker that is stopping sends no new request to a pod itself.
            if stats.requests or (stats.enabled and not worker.stopping):
                yield uid_in(backend), uid_in(name)


def _not_listening(requested: Listener, problem: str) -> Listener:
    return replace(requested, problem=problem or "HAProxy has not loaded it yet")
