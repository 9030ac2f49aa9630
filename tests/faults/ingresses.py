"""Two namespaces that compete for hosts during a fault run, and what must hold of Ingresses."""

import random
from collections import Counter, defaultdict

from msgspec.structs import replace

from tests.faults.invariants import require
from tests.support import documents as d
from tests.support.ingress import ingress, rule
from tidelog.shared.model.log.inputs import Apply, Delete
from tidelog.shared.model.network.ingress import Ingress

ONE_ROUTE = "a host has one namespace, and a route one Ingress"
ROUTED = "a port is served as an Ingress's backend only while one names it"

_NAMESPACES = ("blog", "wiki")
_SERVICES = ("old", "new")


class Ingresses:
    """In a thirteenth of the seeds, Ingresses are applied and deleted. It listens to the log."""

    def __init__(self, seed, harness):
        self._rng, self._harness = random.Random(f"ingresses {seed}"), harness
        self.is_on = seed % 13 == 2

    @property
    def documents(self):
        return tuple(replace(d.service(s), namespace=n) for n in _NAMESPACES for s in _SERVICES)

    def act(self, ask):
        rng = self._rng
        if not self.is_on or rng.random() > 0.6:
            return
        if (live := self._harness.world.all(Ingress)) and rng.random() < 0.2:
            ask(Delete, (rng.choice(live).ref,))
            return
        host, path = rng.choice(["a.example", "b.example"]), rng.choice(["/", "/api"])
        name, namespace = rng.choice(["front", "back"]), rng.choice(_NAMESPACES)
        routes = rule(host, path, rng.choice(_SERVICES))
        ask(Apply, (ingress(routes, name=name, namespace=namespace),))

    def __call__(self, entry, _):
        if not self.is_on:
            return
        namespaces, routes = defaultdict(set), Counter()
        for each, host, path in self._paths():
            namespaces[host].add(each.namespace)
            routes[host, path.path] += 1
        alone = all(len(own) == 1 for own in namespaces.values()) and set(routes.values()) <= {1}
        require(alone, ONE_ROUTE, f"at #{entry.position}, there are {namespaces} and {routes}")

    def check_routes(self):
        """Once everything has settled."""
        named = {(each.namespace, path.backend.service) for each, _, path in self._paths()}
        routes = self._harness.routers["edge"].routes
        served = {(r.service.namespace, r.service.name) for r in routes if r.ingress}
        require(served == named, ROUTED, f"the router has {served}, and Ingresses name {named}")

    def _paths(self):
        for each in self._harness.world.all(Ingress):
            yield from ((each, r.host, path) for r in each.spec.rules for path in r.paths)
