"""Make a real HAProxy match the routes.

It trusts no memory of what it has done: each time, it asks HAProxy how things stand and mends the
difference. The files are written first, so that whichever HAProxy starts next is right too.
"""

import asyncio
import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.resources import files

import structlog
from msgspec.structs import replace

from tidelog.services.router.haproxy import config as text
from tidelog.services.router.haproxy.config import Frontend, owner
from tidelog.services.router.haproxy.master import Master, Survey, Worker
from tidelog.services.router.haproxy.names import Names
from tidelog.services.router.haproxy.ports import Ports
from tidelog.services.router.haproxy.program import Missing, Program
from tidelog.services.router.router import Applied, ProxyAway
from tidelog.services.router.routes import Route
from tidelog.shared.config import HAPROXY_CONFIGURATION, RouterConfig
from tidelog.shared.model.log.host_reports import Link
from tidelog.shared.model.network.service import Listener

_START_SECONDS = 5.0
# HAProxy 2.6 can crash if a server is deleted while the end of a response still refers to it.
_LINGER_SECONDS = 60.0
_HOLD_SCRIPT = files(__package__).joinpath(text.HOLD_SCRIPT).read_text()

logger = structlog.get_logger()


class HAProxy:
    def __init__(self, config: RouterConfig) -> None:
        self.master = Master(config.directory)
        self._config = config
        self._program = Program(config)
        self._names = Names()
        self._written: list[Frontend] | None = None
        self._shares: dict[tuple[int, str], int] = {}
        self._idle_since: dict[tuple[str, str], float] = {}

    async def apply(self, routes: Sequence[Route]) -> Applied:
        survey = await self.master.survey()
        if not (survey or routes or (self._config.directory / HAPROXY_CONFIGURATION).exists()):
            return Applied((), set())
        held = dict(map(text.read_frontend_name, survey.current.frontends if survey else ()))
        placed = Ports(self._config, held).choose(routes)
        listeners, frontends = {}, []
        for route in routes:
            listener, bind = placed[route.name]
            if bind:
                usable, problem = await self._usable(route)
                listener = replace(listener, problem=problem or listener.problem)
                frontends.append(Frontend(usable, bind))
            listeners[route.name] = listener
        # A port that moves between loopback and all addresses has to be let go of first.
        hosts = {bind.port: bind.host for bind in held.values()}
        staying = [f for f in frontends if hosts.get(f.bind.port, f.bind.host) == f.bind.host]
        if len(staying) < len(frontends):
            survey, _ = await self._load(survey, staying)
        survey, trouble = await self._load(survey, frontends)
        if survey and await self._adjust(survey.current, frontends):
            survey = await self.master.survey()
        serving = set(survey.current.frontends if survey else ())
        for frontend in frontends:
            if frontend.name not in serving:
                listeners[frontend.route.name] = _silent(frontend.route.listener, trouble)
        return Applied(list(listeners.values()), set(_in_use(survey)) if survey else set())

    async def _usable(self, route: Route) -> tuple[Route, str]:
        """With IP addresses, and without the header routes that HAProxy would refuse."""
        headers, problems = [], []
        for each in route.headers:
            try:
                objection = await self._program.objection(each)
            except Missing as missing:
                objection = str(missing)
            if objection:
                problems.append(f"the header route {each.name!r} is left out: {objection}")
            else:
                headers.append(each)
        holds = False
        with suppress(Missing):
            holds = route.holds and await self._program.has_lua()
            if route.holds and not holds:
                problems.append("this HAProxy lacks Lua, so a request that wakes it gets a 503")
        usable = dataclasses.replace(
            route,
            holds=holds,
            stable=await self._names.resolve(route.stable),
            canary=route.canary and await self._names.resolve(route.canary),
            headers=tuple(headers),
        )
        return usable, "; ".join(problems)

    async def _load(
        self, survey: Survey | None, frontends: list[Frontend]
    ) -> tuple[Survey | None, str]:
        """Have a HAProxy of the right shape run. Returns how things stand, and what went wrong."""
        try:
            self._write(frontends)
        except OSError as error:
            raise ProxyAway(f"cannot write HAProxy's configuration: {error}") from error
        if survey is None:
            return await self._start() if frontends else (None, "")
        wanted, failures = text.shape(frontends), survey.failed_reloads
        if survey.current.shape == wanted:
            return survey, ""
        logger.info("reloading HAProxy")
        # HAProxy 3 answers once it has reloaded, and 2.6 hangs up at once.
        with suppress(ProxyAway):
            await self.master.reload()
        after = await self._until(
            lambda s: s.current.shape == wanted or s.failed_reloads > failures
        )
        if after is None:
            raise ProxyAway("HAProxy did not come back from a reload")
        if after.current.shape == wanted:
            self._tidy(frontends)
        return after, f"HAProxy refused the change. See its log, in {self._config.directory}"

    async def _start(self) -> tuple[Survey | None, str]:
        try:
            await self._program.path()
            if self._config.start_haproxy:
                self._config.start_haproxy()
        except (Missing, OSError) as error:
            return None, str(error)
        return await self._until(lambda _: True), "HAProxy is not running. Its log may say why"

    async def _until(self, condition: Callable[[Survey], bool]) -> Survey | None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            with suppress(ProxyAway):
                if (survey := await self.master.survey()) and condition(survey):
                    return survey
            await asyncio.sleep(0.01)
        return await self.master.survey()

    def _write(self, frontends: list[Frontend]) -> None:
        if frontends == self._written:
            return
        self._written = None
        for name, content in (
            (text.HOLD_SCRIPT, _HOLD_SCRIPT),
            (text.SHARES, text.shares(frontends)),
            (HAPROXY_CONFIGURATION, text.configuration(frontends)),
        ):
            draft = self._config.directory / f"{name}.new"
            draft.write_text(content)
            os.replace(draft, self._config.directory / name)  # noqa: PTH105
        self._written = frontends

    def _tidy(self, frontends: list[Frontend]) -> None:
        names = {route.name for route, _ in frontends}
        for socket in self._config.directory.glob("*-*.sock"):
            if socket.stem not in names:
                socket.unlink(missing_ok=True)

    async def _adjust(self, worker: Worker, frontends: list[Frontend]) -> bool:
        """Change pods and shares with no reload. Returns whether there was anything to change."""
        wanted = {
            (backend, name): rest
            for route, _ in frontends
            for backend, servers in text.backends(route).items()
            if backend in worker.backends
            for name, rest in servers.items()
        }
        shares = {
            (worker.pid, route.name): route.share
            for route, _ in frontends
            if f"{route.name}-{text.STABLE}" in worker.backends
            if route.share is not None
        }
        # First in, then the shares, and last out: no request is sent where there is no server.
        arrivals = list(_arrivals(worker, wanted))
        turns = [
            f"set map {text.SHARES} {key[1]} {share}"
            for key, share in shares.items()
            if self._shares.get(key) != share
        ]
        leaving = [key for key, row in worker.servers.items() if row.enabled and key not in wanted]
        # But a stable version that is replaced must be out before the canary's share falls to it.
        filled = {backend for backend, _ in wanted if backend.endswith(text.STABLE)}
        early = [f"disable server {b}/{name}" for b, name in leaving if b in filled]
        late = [f"disable server {b}/{name}" for b, name in leaving if b not in filled]
        self._shares = {}
        for commands in (arrivals, early + turns, late):
            if complaints := await self.master.tell(worker, commands):
                raise ProxyAway(f"HAProxy refused a change: {complaints[0]}")
        self._shares = shares
        # One that is refused still has a connection, and is tried again later.
        await self.master.tell(worker, self._deletions(worker, wanted))
        return bool(arrivals or leaving)

    def _deletions(self, worker: Worker, wanted: dict[tuple[str, str], str]) -> list[str]:
        now = time.monotonic()
        self._idle_since = {
            key: self._idle_since.get(key, now)
            for key, row in worker.servers.items()
            if key not in wanted and not row.enabled and not row.requests
        }
        return [
            f"del server {backend}/{name}"
            for (backend, name), since in self._idle_since.items()
            if now - since > _LINGER_SECONDS
        ]


def _arrivals(worker: Worker, wanted: dict[tuple[str, str], str]) -> Iterator[str]:
    for (backend, name), rest in wanted.items():
        row = worker.servers.get((backend, name))
        if row is None:
            yield f"add server {backend}/{name} {rest}"
        if row is None or not row.enabled:
            yield f"enable health {backend}/{name}"
            yield f"enable server {backend}/{name}"


def _in_use(survey: Survey) -> Iterator[Link]:
    for worker in (survey.current, *survey.old):
        for (backend, name), row in worker.servers.items():
            # A worker that is stopping sends no new request to a pod itself.
            if row.requests or (row.enabled and not worker.stopping):
                yield owner(backend), owner(name)


def _silent(asked: Listener, problem: str) -> Listener:
    return replace(asked, problem=problem or "HAProxy has not taken it up yet")
