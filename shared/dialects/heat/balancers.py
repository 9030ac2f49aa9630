"""Octavia and Neutron load balancers. A pool becomes a Service."""

from collections.abc import Iterator

from tidelog.shared.dialects.aws import balancers as aws_balancers
from tidelog.shared.dialects.aws.balancers import NO_ROUTER_SETTING, probe, service_port
from tidelog.shared.dialects.heat.resource import HeatResource
from tidelog.shared.dialects.templates.evaluation import Data
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.manifests.diagnostics import Place

_LOOPBACK = "a stack's Service listens only on loopback"


class PoolClient(HeatResource):
    def memberships(self) -> Iterator[tuple[str, Place]]:
        """Each pool that its pods join, and their port."""
        raise NotImplementedError


class PoolMember(HeatResource):
    """It has no manifest of its own: the scaling group that contains it reads it."""

    def skip_reason(self) -> str:
        return "only the members of a scaling group can join a pool"


class Pool(aws_balancers.Balancer, HeatResource):
    def skip_reason(self) -> str:
        is_tcp = self.property_text("protocol").upper() not in {"UDP", "SCTP"}
        return super().skip_reason() if is_tcp else "the router carries only TCP"

    def own_attribute(self, name: str) -> Data:
        """Neutron's first pools had an address of their own."""
        return self.address(f"{self.id}.vip") if name == "vip" and self.member_port() else None

    def member_port(self) -> Place | None:
        groups = self.template.all(PoolClient)
        ports = (
            port for group in groups for name, port in group.memberships() if name == self.name
        )
        return next(ports, None)

    def listeners(self) -> list["Listener"]:
        return [
            listener
            for listener in self.template.all(Listener)
            if self.property_text("listener") == listener.name
            or listener.property_text("default_pool") == self.name
        ]

    def monitor(self) -> "HealthMonitor | None":
        listed = {
            self.template.resolve_optional(at).text
            for at in self.properties.optional_items("monitors")
        }
        monitors = self.template.all(HealthMonitor)
        return next(
            (m for m in monitors if m.name in listed or m.property_text("pool") == self.name), None
        )

    def readiness_probe(self, port: Place) -> Fields | None:
        if not (monitor := self.monitor()):
            return None
        given = monitor.properties
        timings = {
            "periodSeconds": given.resolve("delay"),
            "timeoutSeconds": given.resolve("timeout"),
            "failureThreshold": given.resolve("max_retries"),
        }
        return probe(given.resolve("type").text, port, given.resolve("url_path"), timings)

    def translate(self) -> None:
        given = self.properties
        if not (target := self.member_port()):
            self.skip("no scaling group's members join it")
            return
        inner = given.resolve("protocol")
        outer = [
            (each.properties.resolve("protocol_port"), each.properties.resolve("protocol"))
            for each in self.listeners()
        ]
        if not outer:
            own = given.within("vip").resolve("protocol_port")
            outer = [(own if own.given else target, inner)]
        self.add_service([service_port(port, _tls(at), target, inner) for port, at in outer])
        self.monitor()
        given.mark_used("listener loadbalancer vip")
        given.report_unused(
            {
                "lb_algorithm lb_method session_persistence": "the least busy pod is picked",
                "subnet subnet_id": _LOOPBACK,
                "name": f"it becomes Service/{self.name}",
            },
            others=NO_ROUTER_SETTING,
        )


def _tls(protocol: Place) -> Place:
    return protocol.with_value("HTTPS") if protocol.text == "TERMINATED_HTTPS" else protocol


class _PoolSetting(HeatResource):
    """A resource that only configures the Service that a pool becomes."""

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
        self.properties.mark_used(self.used)
        self.properties.report_unused(
            {
                "vip_subnet vip_address allowed_cidrs": _LOOPBACK,
                "expected_codes http_method": "a check is a GET, and passes on 200 to 399",
            },
            others=NO_ROUTER_SETTING,
        )


class Listener(_PoolSetting):
    used = "loadbalancer default_pool protocol protocol_port"

    def serves(self, pool: Pool) -> bool:
        return self in pool.listeners()


class HealthMonitor(_PoolSetting):
    used = "pool type delay timeout max_retries url_path"

    def serves(self, pool: Pool) -> bool:
        return pool.monitor() is self


class LoadBalancer(_PoolSetting):
    used = "pool_id protocol_port"

    def serves(self, pool: Pool) -> bool:
        own = (
            each.property_text("loadbalancer") == self.name for each in (pool, *pool.listeners())
        )
        return self.property_text("pool_id") == pool.name or any(own)

    def own_attribute(self, name: str) -> Data:
        pool = self.pool() if name == "vip_address" else None
        return pool.address(f"{self.id}.{name}") if pool else None
