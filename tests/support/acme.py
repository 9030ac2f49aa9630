"""Routers that order certificates in virtual time, from an authority that follows a script."""

import asyncio

from msgspec.structs import replace

from tests.support.ingress import ingress, rule
from tidelog.services.router.acme.client import Bundle
from tidelog.services.router.acme.orderer import Orderer
from tidelog.shared.model.config.resources import Issued
from tidelog.shared.model.log.host_reports import RouterReport
from tidelog.shared.model.network.ingress import CertificateStatus, IngressStatus

ASKS = {"kubernetes.io/tls-acme": "true"}
LIFETIME = 900


class FakeAuthority:
    def __init__(self, scene, *errors, directory="https://ca.test/dir"):
        self.directory, self.thumbprint = directory, "thumbprint"
        self.errors = list(errors)
        """For the next orders."""
        self.orders, self.times = [], []
        self.lifetime = LIFETIME
        self._scene = scene

    async def order(self, hosts, _timeout):
        now = self._scene.now
        self.orders.append(hosts)
        self.times.append(now)
        await asyncio.sleep(1)
        if self.errors:
            raise self.errors.pop(0)
        issued = Issued(self.directory, hosts, now, now + self.lifetime)
        return Bundle(b"chain", f"private key {len(self.orders)}".encode(), issued)


def start_ordering(scene, authority, router="edge"):
    """Kill `orderer.ROUTER` to stop it."""
    name = f"router.{router}"
    orderer = Orderer(scene.runtimes[name], router, authority)
    scene.add_task(f"orderer.{router}", orderer.run())


def apply_site(scene, *hosts, name="web", secret="site", annotations=ASKS):
    tls = [{"hosts": list(hosts), "secretName": secret}]
    document = ingress(*map(rule, hosts), name=name, tls=tls)
    answer = scene.apply(replace(document, annotations=annotations))
    status = IngressStatus("edge:80", certificates=(CertificateStatus(secret, hosts, "Pending"),))
    report = RouterReport("edge", ingresses={scene.get(f"ing/{name}").uid: status})
    scene.run(scene.runtimes["router.edge"].submit(report))
    return answer
