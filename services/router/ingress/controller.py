"""Adds the Ingresses to each of the router's passes, and records their status.

It recompiles only the hosts that a change touches, so a change costs little among many hosts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from tidelog.services.router.haproxy.binary import BinaryMissing
from tidelog.services.router.haproxy.proxy import HAProxy
from tidelog.services.router.ingress.certificates import CertificateFile, Certificates
from tidelog.services.router.ingress.sync import Plan
from tidelog.services.router.ingress.table import Compiler, HostTable
from tidelog.services.router.router import Applied
from tidelog.services.router.routes import Route
from tidelog.shared.config import RouterConfig
from tidelog.shared.model.base import Resource, Uid
from tidelog.shared.model.config.resources import Secret
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.host_reports import RouterReport
from tidelog.shared.model.network.ingress import (
    ANY_HOST,
    CertificateStatus,
    Ingress,
    IngressStatus,
    wildcard_of,
)
from tidelog.shared.model.network.service import HeaderMatch, HeaderRoute
from tidelog.shared.rules.certificate_requests import thumbprints
from tidelog.shared.runtime.runtime import Runtime

_PER_COMMIT = 100


class IngressController:
    def __init__(self, runtime: Runtime, config: RouterConfig, proxy: HAProxy) -> None:
        self.wake: Callable[[], None] = lambda: None
        """Asks the router for a pass."""
        self._runtime = runtime
        self._world = runtime.world
        self._config = config
        self._proxy = proxy
        self._certificates = Certificates(
            runtime, config.directory, proxy.binary, self._note_secret
        )
        self._ingresses: dict[Uid, Ingress] = {}
        self._stale: set[Uid] = {ingress.uid for ingress in self._world.all(Ingress)}
        self._patterns_unchecked: set[Uid] = set()
        self._unreported: set[Uid] = set()
        self._listening = IngressStatus()
        self._bad_patterns: dict[str, str] = {}
        self._tables: dict[str, HostTable] = {}
        self._thumbprints: dict[Uid, dict[str, str]] = {}
        self.plan = Plan({}, {}, {})

    @property
    def is_settled(self) -> bool:
        """Whether the last pass has covered every Ingress and Secret."""
        return not self._stale and not self._certificates.is_reading

    async def run(self) -> None:
        with self._runtime.replica.listening(self._on_commit):
            self._stale.update(ingress.uid for ingress in self._world.all(Ingress))
            await self._certificates.run()

    async def apply(self, routes: Sequence[Route]) -> Applied:
        if self._config.local_only:
            self._stale.clear()
            return await self._proxy.apply(routes)
        await self._compile()
        applied = await self._proxy.apply(routes, self.plan if self._ingresses else None)
        await self._report(applied.ingress)
        return applied

    def _on_commit(self, _: Entry, changed: list[Resource]) -> None:
        for resource in changed:
            if isinstance(resource, Secret):
                self._note_secret(resource)
            elif isinstance(resource, Ingress):
                old, new = self._ingresses.get(resource.uid), self._world.get(Ingress, resource.uid)
                if not (old and new) or _inputs(old) != _inputs(new):
                    self._stale.add(resource.uid)
                    self.wake()

    def _note_secret(self, secret: Secret) -> None:
        users = self._world.referrers(Ingress, secret)
        if not users or secret.uid not in self._world.resources:
            self._certificates.forget(secret)
        if users:
            self._stale.update(ingress.uid for ingress in users)
            self.wake()

    async def _compile(self) -> None:
        self._stale, self._patterns_unchecked = self._stale | self._patterns_unchecked, set()
        # Checking awaits, and a pattern that arrives meanwhile must not reach HAProxy unchecked.
        stale: set[Uid] = set()
        while self._stale:
            stale.add(uid := self._stale.pop())
            if ingress := self._world.get(Ingress, uid):
                await self._check_patterns(ingress)
        if not stale:
            return
        hosts: set[str] = set()
        for uid in stale:
            old, new = self._ingresses.pop(uid, None), self._world.get(Ingress, uid)
            hosts.update(host for each in (old, new) if each for host in each.spec.claimed_hosts)
            self._thumbprints.pop(uid, None)
            if new:
                self._ingresses[uid] = new
                if new.orders:
                    self._thumbprints[uid] = thumbprints(new)
        plan = dict(self.plan.routes), dict(self.plan.patterns), dict(self.plan.certificates)
        compiler = Compiler(self._world, self._bad_patterns)
        for host in self._with_dependents(hosts):
            self._replace_table(host, compiler.host_table(host), *plan)
        by_host = {host: key for own in self._thumbprints.values() for host, key in own.items()}
        self.plan = Plan(*plan, thumbprints=by_host)
        self._unreported |= stale

    def _with_dependents(self, hosts: set[str]) -> Iterable[str]:
        """A host inherits the routes of its wildcard, and those with no host."""
        if ANY_HOST in hosts:
            return hosts | self._tables.keys()
        if any(host.startswith("*") for host in hosts):
            return hosts | {host for host in self._tables if wildcard_of(host) in hosts}
        return hosts

    def _replace_table(
        self,
        host: str,
        new: HostTable | None,
        routes: dict[str, str],
        patterns: dict[str, str],
        certificates: dict[str, CertificateFile],
    ) -> None:
        old = self._tables.pop(host, None)
        certificates.pop(host, None)
        if old:
            for key in old.routes:
                del routes[key]
            for key in old.patterns:
                del patterns[key]
            if not new:
                self._certificates.serve(old.namespace, host, "")
        if old and new and old.secret != new.secret:
            self._unreported.update(ingress.uid for ingress in self._world.ingresses(host))
        if new:
            self._tables[host] = new
            routes |= new.routes
            patterns |= new.patterns
            if file := self._certificates.serve(new.namespace, host, new.secret):
                certificates[host] = file

    async def _check_patterns(self, ingress: Ingress) -> None:
        """`apply` checked them with RE2, but HAProxy's PCRE refuses a few that RE2 accepts."""
        for pattern in _patterns(ingress):
            probe = HeaderRoute("", (HeaderMatch("path", "regex", pattern),))
            try:
                error = await self._proxy.binary.validation_error(probe)
            except BinaryMissing as missing:
                error = str(missing)
                self._patterns_unchecked.add(ingress.uid)
            self._bad_patterns.pop(pattern, None)
            if error:
                self._bad_patterns[pattern] = error

    async def _report(self, listening: IngressStatus) -> None:
        if listening != self._listening:
            self._listening = listening
            self._unreported.update(self._ingresses)
        changes = [
            (uid, status)
            for uid in sorted(self._unreported - self._stale)
            if (ingress := self._world.get(Ingress, uid))
            and (status := self._status(ingress))
            and status != ingress.routers.get(self._config.host)
        ]
        self._unreported.clear()
        for first in range(0, len(changes), _PER_COMMIT):
            statuses = dict(changes[first : first + _PER_COMMIT])
            answer = await self._runtime.submit(RouterReport(self._config.host, ingresses=statuses))
            if answer.errors:
                self._unreported.update(statuses)

    def _status(self, ingress: Ingress) -> IngressStatus | None:
        """None while one of its Secrets is being read."""
        spec = ingress.spec
        found = [
            self._certificate_status(ingress.namespace, tls.secret_name, spec.hosts_of(tls))
            for tls in spec.tls
            if tls.secret_name
        ]
        if None in found:
            return None
        left_out = (
            f"the path {pattern!r} is left out: {self._bad_patterns[pattern]}"
            for pattern in _patterns(ingress)
            if pattern in self._bad_patterns
        )
        problems = (*self._listening.problems, *left_out)
        return replace(self._listening, problems=problems, certificates=tuple(filter(None, found)))

    def _certificate_status(
        self, namespace: str, secret: str, hosts: tuple[str, ...]
    ) -> CertificateStatus | None:
        """Where several Secrets are named for a host, only the oldest Ingress's is served."""
        served_by_others = {
            host: table.secret
            for host in hosts
            if (table := self._tables.get(host)) and table.secret not in {"", secret}
        }
        return self._certificates.status(namespace, secret, hosts, served_by_others)


def _inputs(ingress: Ingress) -> object:
    """What HAProxy's maps are compiled from."""
    return ingress.spec, ingress.annotations, thumbprints(ingress)


def _patterns(ingress: Ingress) -> Iterator[str]:
    return (route.key.path for route in ingress.routes if route.key.match == "Regex")
