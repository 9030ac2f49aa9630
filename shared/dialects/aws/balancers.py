"""Load balancers and target groups, which become Services."""

import re

from tidelog.shared.dialects.templates.evaluation import Caveat, Data
from tidelog.shared.dialects.templates.resource import Properties, Resource
from tidelog.shared.dialects.templates.stack import Fields
from tidelog.shared.dialects.templates.template import DeclaredResource
from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.values import AlreadyReported
from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.machine_image import as_dns_name
from tidelog.shared.model.config.stack import live

NO_ROUTER_SETTING = "Tidelog's router has no such setting"
_LOOPBACK = "a stack's Service listens only on loopback, since no security group guards it here"
_CLASSIC_CHECK = re.compile(r"(HTTPS?|TCP|SSL):([0-9]+)(/.*)?", re.IGNORECASE)
_TLS = {"HTTPS", "SSL", "TLS"}


def label_of(service: str) -> dict[str, str]:
    """The label by which the Service selects its pods."""
    return {f"load-balancer.tidelog.io/{service}": "member"}


class Balancer(Resource):
    """A load balancer or target group that an Auto Scaling group can be attached to."""

    @property
    def name(self) -> str:
        return as_dns_name(f"{self.stack.name}-{self.id}")

    def health_check(self) -> Fields | None:
        """Its health check, as a readiness probe."""
        raise NotImplementedError

    def address(self, key: str) -> str:
        self.stack.accepts.add(key)
        self.template.note(Caveat("live", key, self.at))
        return live(Target("Service", self.name))

    def add_service(self, ports: list[Fields]) -> None:
        self.add("Service", {"selector": label_of(self.name), "ports": ports})


def _whole_number(port: Place) -> Place:
    """A generator may write 80.0, which a manifest would take for a port's name."""
    return port.with_value(port.text.removesuffix(".0")) if port.text else port


def service_port(port: Place, protocol: Place, target: Place, target_protocol: Place) -> Fields:
    """A Service's port. The router does not terminate TLS, so it speaks the pods' protocol."""
    port, target, outer = _whole_number(port), _whole_number(target), protocol.text.upper()
    inner = target_protocol.text.upper() or ("HTTP" if outer.startswith("HTTP") else "TCP")
    if (outer in _TLS) != (inner in _TLS):
        protocol.warn(
            f"the router does not terminate or add TLS, so this port speaks {quote(inner)}"
        )
    return {
        "name": f"port-{port.text}" if port.text.isascii() and port.text.isdigit() else None,
        "port": port,
        "targetPort": target,
        "appProtocol": "http" if inner == "HTTP" else "tcp",
    }


def probe(protocol: str, port: Place, path: Place | str, timings: Fields) -> Fields:
    """A readiness probe. It needs one success, as AWS's threshold would delay a pod for minutes."""
    port = _whole_number(port)
    if protocol.upper().startswith("HTTP"):
        return {"httpGet": {"port": port, "path": path, "scheme": protocol.upper()}, **timings}
    return {"tcpSocket": {"port": port}, **timings}


_ONE_SUCCESS = "a pod gets traffic as soon as it passes one check"


class ClassicLoadBalancer(Balancer):
    def own_attribute(self, name: str) -> Data:
        is_address = name in {"DNSName", "CanonicalHostedZoneName"}
        return self.address(f"{self.id}.{name}") if is_address else None

    def health_check(self) -> Fields | None:
        check = self.properties.within("HealthCheck")
        if not check.at.given:
            ports = [
                listener.resolve("InstancePort") for listener in self.properties.each("Listeners")
            ]
            return probe("TCP", ports[0], "", {"periodSeconds": 30}) if ports else None
        target = check.resolve("Target")
        timings = {
            "periodSeconds": check.resolve("Interval"),
            "timeoutSeconds": check.resolve("Timeout"),
            "failureThreshold": check.resolve("UnhealthyThreshold"),
        }
        check.report_unused({"HealthyThreshold": _ONE_SUCCESS})
        if not (match := _CLASSIC_CHECK.fullmatch(target.text)):
            target.error(
                f"{quote(target.text)} is not a health check target. Write HTTP:80/ or TCP:80"
            )
            return None
        return probe(
            match[1], target.with_value(match[2]), target.with_value(match[3] or "/"), timings
        )

    def translate(self) -> None:
        ports = []
        for listener in self.properties.each("Listeners"):
            names = ("LoadBalancerPort", "Protocol", "InstancePort", "InstanceProtocol")
            ports.append(service_port(*map(listener.resolve, names)))
            listener.report_unused({"SSLCertificateId PolicyNames": NO_ROUTER_SETTING})
        if not ports:
            self.properties["Listeners"].error("is required. Add a listener")
            raise AlreadyReported
        self.health_check()
        self.add_service(ports)
        self.properties.report_unused(
            {
                "SecurityGroups Scheme": _LOOPBACK,
                "LoadBalancerName": f"it becomes Service/{self.name}",
                "ConnectionDrainingPolicy": "a pod is drained for up to the drainTimeout setting",
            },
            others=NO_ROUTER_SETTING,
        )


class TargetGroup(Balancer):
    def own_attribute(self, name: str) -> Data:
        own = name in {"TargetGroupArn", "TargetGroupName", "TargetGroupFullName"}
        return self.name if own else None

    def skip_reason(self) -> str:
        given, resolve_optional = self.properties, self.template.resolve_optional
        if (kind := resolve_optional(given["TargetType"]).text) in {"ip", "lambda", "alb"}:
            return f"its targets are of the type {kind}, so no group can join it"
        if resolve_optional(given["Protocol"]).text.upper() in {"UDP", "GENEVE", "QUIC"}:
            return "the router carries only TCP"
        return ""

    def health_check(self) -> Fields:
        given = self.properties
        port, own = given.resolve("HealthCheckPort"), given.resolve("Port")
        usual = "HTTP" if given.resolve("Protocol").text.upper().startswith("HTTP") else "TCP"
        interval, timeout, failures = map(
            given.resolve,
            ("HealthCheckIntervalSeconds", "HealthCheckTimeoutSeconds", "UnhealthyThresholdCount"),
        )
        return probe(
            given.resolve("HealthCheckProtocol").text or usual,
            own if port.text in {"", "traffic-port"} else port,
            given.resolve("HealthCheckPath"),
            {
                "periodSeconds": interval if interval.given else 30,
                "timeoutSeconds": timeout if timeout.given else 5,
                "failureThreshold": failures if failures.given else 2,
            },
        )

    def translate(self) -> None:
        given = self.properties
        own = given.resolve("Port"), given.resolve("Protocol")
        ports: dict[str, Fields] = {}
        for listener in _listeners(self):
            if listener.target_group() is self and listener.exists():
                port = listener.properties.resolve("Port")
                ports.setdefault(
                    port.text, service_port(port, listener.properties.resolve("Protocol"), *own)
                )
        if given.resolve("Protocol").text.upper() == "TCP_UDP":
            given["Protocol"].warn("the router carries only TCP")
        self.health_check()
        self.add_service(list(ports.values()) or [service_port(*own, *own)])
        given.report_unused(
            {
                "Name": f"it becomes Service/{self.name}",
                "HealthyThresholdCount": _ONE_SUCCESS,
                "Matcher": "any status from 200 to 399 passes a check",
                "Targets": "only a group's pods can join",
            },
            others=NO_ROUTER_SETTING,
        )


def _listeners(resource: Resource) -> list["Listener"]:
    """The template's listeners, except those whose condition is known to be false."""
    template = resource.template
    return [
        each
        for each in template.resources.values()
        if isinstance(each, Listener)
        and template.holds(each.at[template.key("Condition")]).at.text != "false"
    ]


class Listener(Resource):
    """A port of the Service that its target group becomes."""

    def points_to(self, at: Place) -> DeclaredResource | None:
        return self.template.by_name(self.template.resolve_optional(at).text)

    def _targets(self) -> list[Place]:
        targets: list[Place] = []
        for action in self.properties.each("DefaultActions"):
            weighted = action.within("ForwardConfig").each("TargetGroups")
            targets += (each["TargetGroupArn"] for each in (action, *weighted))
        return targets

    def target_group(self) -> TargetGroup | None:
        found = map(self.points_to, self._targets())
        return next((each for each in found if isinstance(each, TargetGroup)), None)

    def skip_reason(self) -> str:
        return "" if self.target_group() else "it forwards to no target group that Tidelog has"

    def translate(self) -> None:
        given = self.properties
        for action in given.each("DefaultActions"):
            _check_action(action)
        if len({self.template.resolve_optional(at).text for at in self._targets()} - {""}) > 1:
            given["DefaultActions"].warn("all its traffic goes to the first target group")
        given.mark_used("LoadBalancerArn Port Protocol")
        given.report_unused(others=NO_ROUTER_SETTING)


def _check_action(action: Properties) -> None:
    if action.resolve("Type").text.startswith("authenticate"):
        action["Type"].error(
            "the router cannot authenticate, so the pods would be open to all. "
            "Authenticate in the application, then remove this action"
        )


class LoadBalancer(Resource):
    """It gets no Service of its own. Its address is that of its first listener's target group."""

    def _first(self) -> TargetGroup | None:
        own = (
            each.target_group()
            for each in _listeners(self)
            if self.template.resolve_optional(each.properties["LoadBalancerArn"]).text == self.name
        )
        return next((group for group in own if group), None)

    def own_attribute(self, name: str) -> Data:
        if name == "DNSName":
            first = self._first()
            return first.address(f"{self.id}.{name}") if first else None
        own = name in {"LoadBalancerArn", "LoadBalancerName", "LoadBalancerFullName"}
        return self.name if own else None

    def translate(self) -> None:
        if not self._first():
            self.skip("none of its listeners forwards to a target group that Tidelog has")
            return
        self.properties.mark_used("Type")
        self.properties.report_unused(
            {"SecurityGroups Scheme": _LOOPBACK}, others=NO_ROUTER_SETTING
        )
