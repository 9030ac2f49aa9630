"""Two routers that order one Ingress's certificate during a fault run, and what must hold.

Their orderers and rules are real. They have no proxy, and the authority is a model.
"""

import asyncio
import math
import random
from collections import Counter
from functools import partial
from types import SimpleNamespace

from msgspec.structs import replace

from tests.faults.invariants import require
from tests.support import documents as d
from tests.support.ingress import ingress, rule
from tidelog.services.router.acme.client import AcmeError, Bundle
from tidelog.services.router.acme.orderer import Orderer
from tidelog.services.router.rules import RULES
from tidelog.shared.backend import subjects
from tidelog.shared.model.base import Target
from tidelog.shared.model.config.resources import Issued, Secret, SecretSpec
from tidelog.shared.model.log.host_reports import RouterReport
from tidelog.shared.model.log.inputs import Apply, Delete, Label
from tidelog.shared.model.network.ingress import Ingress, IngressStatus
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.tasks import run_together

ONE_ORDER = "a certificate is ordered by one router at a time, and only when it is due"
OWN_SECRET = "a user's certificate is never overwritten"

_NAMESPACE, _SECRET = "secure", "tls"
_ROUTERS = ("left", "right")
_DIRECTORY = "https://authority.example/directory"
_DAY = 86_400
_RETRY_AFTER = 1800


class Certificates:
    """In a seventeenth of the seeds, an Ingress asks for a certificate. It listens to the log."""

    def __init__(self, seed, checker):
        self._rng, self._past = random.Random(f"certificates {seed}"), checker.past
        self._harness = checker.harness
        self._is_failing, self._must_be_issued = True, False
        self._unasked = Counter()
        """For each router, its orders in the log less those that the authority has had."""
        self.is_on = seed % 17 == 0

    @property
    def documents(self):
        return replace(d.service(), namespace=_NAMESPACE), _ingress("secure.example")

    def start_routers(self):
        for name in _ROUTERS if self.is_on else ():
            service, work = subjects.router(name), partial(self._work, name)
            self._harness.add(
                service, partial(Runtime, service, RULES, self._harness.backend, work)
            )

    def act(self, ask):
        rng = self._rng
        if not self.is_on or rng.random() > 0.4:
            return
        roll, live = rng.random(), [r for cls in (Ingress, Secret) if (r := self._find(cls))]
        if live and roll < 0.3:
            ask(Delete, (live[-1].ref,))
        elif roll < 0.65:
            own = SecretSpec(("tls.crt", "tls.key"), "the user's")
            ask(Apply, (d.document("Secret", _SECRET, own, _NAMESPACE),))
        else:
            ask(Apply, (_ingress("secure.example", *rng.choice([(), ("www.secure.example",)])),))

    def stop_failing(self):
        self._is_failing = False

    def outwait_back_offs(self, send):
        """From here on, the Ingress has to get a certificate."""
        self._harness.network.skews |= dict.fromkeys(map(subjects.router, _ROUTERS), 3 * _DAY)
        self._must_be_issued = True
        send(Apply, self.documents)
        # Timers do not follow a clock, but any change makes an orderer read it.
        send(Label, self._find(Ingress).ref, {"days": "3"})

    def unconverged(self):
        for router, unasked in self._unasked.items():
            require(unasked >= 0, ONE_ORDER, f"{router} made an order that the log does not have")
        if self._must_be_issued:
            secret = self._find(Secret)
            if not (secret and _serves(secret, ["secure.example"], self._harness.now + 3 * _DAY)):
                yield "the Ingress has no certificate"

    def __call__(self, entry, changed):
        where, commit = f"at #{entry.position}", entry.commit
        for new in (each for each in changed if each.namespace == _NAMESPACE):
            old = self._past[entry.position - 1].get(new.uid)
            if isinstance(old, Secret) and new.spec.issued:
                require(old.spec.issued, OWN_SECRET, f"{where}, {new.ref} is replaced")
            elif isinstance(old, Ingress):
                last, order = old.orders.get(_SECRET), new.orders.get(_SECRET)
                if order != last and order.state == "Ordering":
                    self._unasked[order.router] += 1
                    _check_order(self._past[commit.seen], last, order, where)

    def _find(self, cls):
        return self._harness.world.find(cls, _NAMESPACE, Target(cls.__name__, _SECRET))

    async def _work(self, name, runtime):
        authority = SimpleNamespace(
            directory=_DIRECTORY, thumbprint=name, order=partial(self._issue, name)
        )
        await run_together(Orderer(runtime, name, authority).run(), _listen(name, runtime))

    async def _issue(self, router, hosts, _):
        rng = self._rng
        self._unasked[router] -= 1
        await asyncio.sleep(rng.choice([0.1, 1, 2]))
        if self._is_failing and rng.random() < 0.4:
            error = rng.choice(["no answer", "refused", "rate limited"])
            retry_after = _RETRY_AFTER * (error == "rate limited")
            raise AcmeError(error, refused=error != "no answer", retry_after=retry_after)
        now, lifetime = self._harness.now, rng.choice([6, 90 * _DAY])
        ends = now + (lifetime if self._is_failing else 90 * _DAY)
        return Bundle(rng.randbytes(8), b"key", Issued(_DIRECTORY, tuple(hosts), now, ends))


def _ingress(*hosts):
    tls = [{"hosts": list(hosts), "secretName": _SECRET}]
    made = ingress(*map(rule, hosts), name=_SECRET, namespace=_NAMESPACE, tls=tls)
    return replace(made, annotations={"kubernetes.io/tls-acme": "true"})


async def _listen(name, runtime):
    """Nothing is ordered until a router says that it listens."""

    def unreported():
        own = (each for each in runtime.world.all(Ingress) if each.namespace == _NAMESPACE)
        return {each.uid: IngressStatus(f"{name}:80") for each in own if name not in each.routers}

    while True:
        await runtime.replica.until(lambda: bool(unreported()))
        await runtime.submit(RouterReport(name, ingresses=unreported()))


def _serves(secret, hosts, now):
    """Whether it is the user's, or is for these hosts and has a third of its life left."""
    if not (issued := secret.spec.issued):
        return True
    left = (issued.not_after - now) / (issued.not_after - issued.not_before)
    return set(hosts) <= set(issued.hosts) and left > 0.334


def _check_order(seen, last, order, where):
    for each in seen.values():
        if isinstance(each, Secret) and each.namespace == _NAMESPACE:
            needless = _serves(each, order.hosts, order.time)
            require(not needless, ONE_ORDER, f"{where}, {each.ref} needs no order")
    if last:
        is_due = order.time >= last.time + _least_wait(last, order)
        require(is_due, ONE_ORDER, f"{where}, {order} follows {last}")


def _least_wait(last, order):
    if last.state == "Ordering" and last.router != order.router:
        return 300
    if last.error == "rate limited":
        return _RETRY_AFTER
    return 60 if last.error == "refused" and last.hosts == order.hosts else -math.inf
