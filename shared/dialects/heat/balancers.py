"""The load balancers of Octavia, and of Neutron before it. A pool becomes a Service."""

from collections.abc import Iterator

from tidelog.shared.dialects.aws import balancers as aws_balancers
from tidelog.shared.dialects.aws.balancers import NOT_ROUTER, probe, service_port
from tidelog.shared.dialects.evaluation import Data
from tidelog.shared.dialects.heat.resource import HeatResource
from tidelog.shared.dialects.stack import Fields
from tidelog.shared.manifests.diagnostics import Place

_LOOPBACK = "a stack's Service listens only on loopback"


class Joiner(HeatResource):
    def memberships(self) -> Iterator[tuple[str, Place]]:
        """Each pool that its pods join, and their port."""
        raise NotImplementedError


class PoolMember(HeatResource):
    """Inside a group's member, it is the group that reads it."""

    def obstacle(self) -> str:
        return "only the members of a scaling group can join a pool"


class Pool(aws_balancers.Balancer, HeatResource):
    def obstacle(self) -> str:
        is_tcp = self.word("protocol").upper() not in {"UDP", "SCTP"}
        return super().obstacle() if is_tcp else "the router carries only TCP"

    def own_attribute(self, name: str) -> Data:
        """Neutron's first pools had an address of their own."""
        return self.address(f"{self.id}.vip") if name == "vip" and self.member_port() else None

    def member_port(self) -> Place | None:
        groups = self.template.all(Joiner)
        ports = (
            port for group in groups for name, port in group.memberships() if name == self.name
        )
        return next(ports, None)

    def listeners(self) -> list["Listener"]:
        return [
            listener
            for listener in self.template.all(Listener)
            if self.word("listener") == listener.name or listener.word("default_pool") == self.name
        ]

    def monitor(self) -> "HealthMonitor | None":
        listed = {self.template.wish(at).text for at in self.properties.optional_items("monitors")}
        monitors = self.template.all(HealthMonitor)
        return next((m for m in monitors if m.name in listed or m.word("pool") == self.name), None)

    def check_of(self, port: Place) -> Fields | None:
        if not (monitor := self.monitor()):
            return None
        given = monitor.properties
        timings = {
            "periodSeconds": given.need("delay"),
            "timeoutSeconds": given.need("timeout"),
            "failureThreshold": given.need("max_retries"),
        }
        return probe(given.need("type").text, port, given.need("url_path"), timings)

    def translate(self) -> None:
        given = self.properties
        if not (target := self.member_port()):
            self.skip("no scaling group's members join it")
            return
        inner = given.need("protocol")
        outer = [
            (each.properties.need("protocol_port"), each.properties.need("protocol"))
            for each in self.listeners()
        ]
        if not outer:
            own = given.within("vip").need("protocol_port")
            outer = [(own if own.given else target, inner)]
        self.add_service([service_port(port, _tls(at), target, inner) for port, at in outer])
        self.monitor()
        given.accept("listener loadbalancer vip")
        given.finish(
            {
                "lb_algorithm lb_method session_persistence": "the least busy pod is picked",
                "subnet subnet_id": _LOOPBACK,
                "name": f"it becomes Service/{self.name}",
            },
            others=NOT_ROUTER,
        )


def _tls(protocol: Place) -> Place:
    return protocol.saying("HTTPS") if protocol.text == "TERMINATED_HTTPS" else protocol


class _Part(HeatResource):
    """A setting of the Service that a pool becomes."""

    used = ""

    def serves(self, pool: Pool) -> bool:
        raise NotImplementedError

    def pool(self) -> Pool | None:
        pools = (pool for pool in self.template.all(Pool) if not pool.why_skipped)
        return next((pool for pool in pools if self.serves(pool) and pool.member_port()), None)

    def translate(self) -> None:
        if not self.pool():
            self.skip("it serves no pool that a scaling group's members join")
            return
        self.properties.accept(self.used)
        self.properties.finish(
            {
                "vip_subnet vip_address allowed_cidrs": _LOOPBACK,
                "expected_codes http_method": "a check is a GET, and passes on 200 to 399",
            },
            others=NOT_ROUTER,
        )


class Listener(_Part):
    used = "loadbalancer default_pool protocol protocol_port"

    def serves(self, pool: Pool) -> bool:
        return self in pool.listeners()


class HealthMonitor(_Part):
    used = "pool type delay timeout max_retries url_path"

    def serves(self, pool: Pool) -> bool:
        return pool.monitor() is self


class LoadBalancer(_Part):
    used = "pool_id protocol_port"

    def serves(self, pool: Pool) -> bool:
        own = (each.word("loadbalancer") == self.name for each in (pool, *pool.listeners()))
        return self.word("pool_id") == pool.name or any(own)

    def own_attribute(self, name: str) -> Data:
        pool = self.pool() if name == "vip_address" else None
        return pool.address(f"{self.id}.{name}") if pool else None
