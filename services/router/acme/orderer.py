"""Orders each certificate that is due, one at a time, and has the registry store it."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

import structlog

from tidelog.services.router.acme.client import AcmeError, Bundle
from tidelog.services.router.acme.rules import TAKE_OVER_AFTER, due_at
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.model.base import Instant, Resource, Seconds
from tidelog.shared.model.config.resources import Secret, SecretSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.commit import Entry
from tidelog.shared.model.log.host_reports import OrderResult, OrderStart
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.network.ingress import TLS_CERTIFICATE, TLS_KEY, TLS_SECRET_TYPE, Ingress
from tidelog.shared.rules.certificate_requests import Request, request_for, requested_hosts
from tidelog.shared.runtime.client import NoAnswer, send_command
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import wait_at_most

_ORDER_SECONDS: Seconds = TAKE_OVER_AFTER - 60
_PROPAGATION_SECONDS: Seconds = 2
"""How long every router gets to read a new order, and to start answering its challenges."""
_RETRY_SECONDS: Seconds = 5
_LONGEST_SLEEP: Seconds = 600
"""The wall clock may jump, as when a laptop wakes."""

logger = structlog.get_logger()


class Authority(Protocol):
    @property
    def directory(self) -> str: ...

    @property
    def thumbprint(self) -> str: ...

    async def order(self, hosts: Sequence[str], timeout: Seconds) -> Bundle: ...


class Orderer:
    def __init__(self, runtime: Runtime, router: str, authority: Authority) -> None:
        self._runtime = runtime
        self._world = runtime.world
        self._router = router
        self._authority = authority
        self._changed = asyncio.Event()

    async def run(self) -> None:
        with self._runtime.replica.listening(self._on_commit):
            while True:
                self._changed.clear()
                due, request = self._next()
                if request and due <= self._runtime.now():
                    await self._order(request)
                    continue
                await wait_at_most(self._changed, max(due - self._runtime.now(), 0.01))

    def _on_commit(self, _: Entry, changed: list[Resource]) -> None:
        if any(isinstance(each, Ingress | Secret) for each in changed):
            self._changed.set()

    def _next(self) -> tuple[Instant, Request | None]:
        first: tuple[Instant, Request | None] = self._runtime.now() + _LONGEST_SLEEP, None
        names = {(i.namespace, n) for i in self._world.all(Ingress) for n in requested_hosts(i)}
        for namespace, name in sorted(names):
            request = request_for(self._world, namespace, name)
            due = due_at(request, self._router, self._authority.directory) if request else None
            if due is not None and due < first[0]:
                first = due, request
        return first

    async def _order(self, request: Request) -> None:
        about, authority = (self._router, request.namespace, request.name), self._authority
        try:
            start = OrderStart(*about, authority.directory, authority.thumbprint)
        except OSError as error:
            logger.error("cannot keep the ACME account's key", error=str(error))  # noqa: TRY400
            await asyncio.sleep(_LONGEST_SLEEP)
            return
        await self._runtime.submit(start)
        await asyncio.sleep(_PROPAGATION_SECONDS)
        current = request_for(self._world, request.namespace, request.name)
        order = current.order if current else None
        if not order or order == request.order or order.router != self._router:
            return
        result = partial(OrderResult, *about)
        try:
            bundle = await authority.order(order.hosts, _ORDER_SECONDS)
            await self._store(request.namespace, request.name, bundle)
            if bundle.issued.renew_at <= self._runtime.now():
                problem = "the new certificate is already due for renewal. Check this host's clock"
                outcome = result(problem, refused=True)
            else:
                outcome = result()
        except AcmeError as error:
            outcome = result(str(error), error.refused, error.retry_after)
        await self._runtime.submit(outcome)

    async def _store(self, namespace: str, name: str, bundle: Bundle) -> None:
        """It waits for a registry that is down, as authorities limit repeated certificates."""
        backend, values = (
            self._runtime.backend,
            {TLS_CERTIFICATE: bundle.chain, TLS_KEY: bundle.key},
        )
        while (
            request := request_for(self._world, namespace, name)
        ) and not request.is_users_secret:
            old, seen = request.secret, self._world.position
            if old and old.spec.issued == bundle.issued:
                return
            with suppress(NoAnswer, Unavailable):
                reference = await backend.vault.put(values)
                spec = SecretSpec(tuple(sorted(values)), reference, TLS_SECRET_TYPE, bundle.issued)
                metadata = (old.labels, old.annotations) if old else ()
                # The registry refuses this if a user has written the Secret meanwhile.
                command = Apply(
                    (Document("Secret", namespace, name, spec, *metadata),),
                    only_create=old is None,
                    amend=old is not None,
                    id=secrets.token_hex(8),
                    who=self._runtime.name,
                    after=seen,
                )
                answer = await send_command(backend.bus, command)
                await self._runtime.replica.catch_up()
                if not answer.errors:
                    return
                if request_for(self._world, namespace, name) == request:
                    raise AcmeError(answer.errors[0].message, refused=True)
            await asyncio.sleep(_RETRY_SECONDS)
        raise AcmeError("its Secret was replaced, or is no longer asked for", refused=False)
