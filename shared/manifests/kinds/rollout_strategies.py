"""A Rollout's strategy: canary, with its steps, or blue/green."""

import re
from typing import Any

from msgspec.structs import astuple, replace

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.kinds.deployment import check_limits, pods_or_percent
from tidelog.shared.manifests.metadata import dns_label
from tidelog.shared.manifests.struct_reader import ignored, read_struct, refused, rules, write
from tidelog.shared.manifests.values import (
    choice,
    duration,
    integer,
    matching,
    or_empty,
    unique,
)
from tidelog.shared.model.base import Value
from tidelog.shared.model.network.service import HeaderMatch, HeaderRoute
from tidelog.shared.model.workloads.strategies import (
    BlueGreen,
    Canary,
    CanaryScale,
    ManagedRoute,
    Step,
    Threshold,
    TrafficRouting,
    Wait,
)

_ROUTERS = "alb ambassador apisix appMesh istio nginx plugins smi traefik"
_route_name = matching(r"[!-~]{1,253}", "at most 253 plain characters, with no space")


class _HeaderValue(Value):
    exact: str | None = None
    prefix: str | None = None
    regex: str | None = None


class _Match(Value):
    header_name: str
    header_value: _HeaderValue


class _Route(Value):
    name: str
    match: tuple[_Match, ...] = ()


class _PingPong(Value):
    ping_service: str
    pong_service: str


def _check_header_value(value: _HeaderValue, at: Place) -> None:
    given = [each for each in astuple(value) if each is not None]
    if len(given) != 1:
        raise ValueError("needs exactly one of exact, prefix and regex")
    if not given[0] or not given[0].isprintable():
        raise ValueError("is empty, or has a character that no header can. Write plain text")
    try:
        re.compile(value.regex or "")
    except (re.error, RecursionError, OverflowError):
        at["regex"].error(f"{quote(given[0])} is not a regular expression. Correct it")


def _header_route(at: Place) -> HeaderRoute:
    route = read_struct(_Route, at)
    matches = (
        HeaderMatch(each.header_name, how, value)
        for each in route.match
        for how in ("exact", "prefix", "regex")
        if (value := getattr(each.header_value, how)) is not None
    )
    return HeaderRoute(route.name, tuple(matches))


def write_strategy(strategy: Canary | BlueGreen) -> dict[str, Any]:
    """The strategy in Argo's format, whose header routes differ in shape from the model's."""
    written: dict[str, Any] = write(strategy)
    for step in written.get("steps", ()):
        if matches := step.get("setHeaderRoute", {}).pop("matches", None):
            step["setHeaderRoute"]["match"] = [
                {"headerName": each["header"], "headerValue": {each["how"]: each["value"]}}
                for each in matches
            ]
    return {"canary" if isinstance(strategy, Canary) else "blueGreen": written}


def _finish_step(step: Step, at: Place) -> Step:
    if step == Step() and at["setMirrorRoute"].given:
        # It keeps its place, as startingStep counts the steps.
        return Step(pause=Wait(0))
    if step == Step():
        raise ValueError(
            "needs one of setWeight, pause, setCanaryScale, setHeaderRoute and analysis. "
            "To wait until promoted, write `pause: {}`"
        )
    given = [name for name in ("setWeight", "pause", "analysis") if at[name].given]
    if len(given) > 1:
        raise ValueError(f"has {' and '.join(given)}. Make each a step, starting with `- `")
    return step


def _check_scale(scale: CanaryScale, _: Place) -> None:
    if scale == CanaryScale():
        raise ValueError("needs replicas, weight or `matchTrafficWeight: true`")


def _check_threshold(threshold: Threshold, at: Place) -> None:
    if threshold.type == "Percent" and threshold.value > 100:
        at["value"].error("is more than all the pods. Write at most 100")


def _warn_about_router(at: Place) -> None:
    at.warn("is served by Tidelog's own router, which splits the traffic of the Service")


def _finish_routing(routing: TrafficRouting, at: Place) -> TrafficRouting:
    unique(at["managedRoutes"], [route.name for route in routing.managed_routes], "name")
    named = (place["rootService"].text for place in (at, at["alb"], at["smi"]))
    return replace(routing, root_service=next(filter(None, named), ""))


def _warn_about_ping_pong(at: Place) -> None:
    read_struct(_PingPong, at)
    at.warn("never swaps: ping is the stableService and pong the canaryService, if none is named")


def _surge_limit(at: Place) -> int | str:
    """Unlike Kubernetes, Argo takes a number in quotes."""
    return integer()(at) if at.text.isdecimal() else pods_or_percent(at)


def _check_steps(canary: Canary, at: Place) -> None:
    routing = canary.traffic_routing
    managed = [route.name for route in routing.managed_routes] if routing else []
    for index, step in enumerate(canary.steps):
        here, route = at["steps"][index], step.set_header_route
        if (step.set_weight or 0) > canary.out_of:
            here["setWeight"].error(f"is more than all the traffic. Write at most {canary.out_of}")
        if not routing and (route or step.set_canary_scale):
            here["setHeaderRoute" if route else "setCanaryScale"].error(
                "needs trafficRouting. Add `trafficRouting: {}`"
            )
        elif route and route.name not in managed:
            here["setHeaderRoute"]["name"].error("is not in trafficRouting.managedRoutes. Add it")


def _finish_canary(canary: Canary, at: Place) -> Canary:
    canary = replace(
        canary,
        stable_service=canary.stable_service or at["pingPong"]["pingService"].text,
        canary_service=canary.canary_service or at["pingPong"]["pongService"].text,
    )
    routing = canary.traffic_routing
    if routing and routing.root_service in {canary.stable_service, canary.canary_service}:
        canary = replace(canary, traffic_routing=replace(routing, root_service=""))
    _check_canary(canary, at)
    return canary


def _check_canary(canary: Canary, at: Place) -> None:
    check_limits(canary, at)
    _check_steps(canary, at)
    _check_services_differ(canary, at, "canaryService")
    if canary.traffic_routing:
        if canary.dynamic_stable_scale and canary.scale_down_delay_seconds is not None:
            at["scaleDownDelaySeconds"].error("does not go with dynamicStableScale. Remove one")
        return
    if canary.dynamic_stable_scale:
        at["dynamicStableScale"].error("needs trafficRouting. Add that, or remove this")
    for field in ("scaleDownDelaySeconds", "abortScaleDownDelaySeconds", "minPodsPerReplicaSet"):
        if at[field].given and (field, at[field].text) != ("minPodsPerReplicaSet", "1"):
            at[field].warn("is ignored without trafficRouting. Remove it to silence this")


def _check_services_differ(strategy: Canary | BlueGreen, at: Place, second: str) -> None:
    if len(set(strategy.services.values())) < len(strategy.services):
        at[second].error("names the same Service as the other of the pair. Give it one of its own")


_NO_AFFINITY = ignored("antiAffinity", "pods of both versions may share a host")
rules(_HeaderValue, finish=_check_header_value)
rules(_Match, {"headerName": matching(r"[-\w.]{1,253}", "letters, digits, '-', '_' or '.'")})
rules(_Route, {"name": _route_name})
rules(_PingPong, {"pingService": dns_label, "pongService": dns_label})
rules(ManagedRoute, {"name": _route_name})
rules(Wait, {"duration": lambda at: float(int(duration(at)))})
rules(CanaryScale, {"replicas": integer(0, 5000), "weight": integer(0, 10**6)}, finish=_check_scale)
rules(Threshold, {"type": choice("Percent", "Pods")}, finish=_check_threshold)
rules(
    Step,
    {"setHeaderRoute": _header_route},
    others=refused("experiment", "Try the version with setCanaryScale and an analysis instead")
    | ignored("setMirrorRoute", "no request is mirrored, so this step tests nothing")
    | refused("plugin", "Tidelog loads no plugins. An analysis with a job can run any program"),
    finish=_finish_step,
)
rules(
    TrafficRouting,
    {"maxTrafficWeight": integer(1, 10**6)},
    others=dict.fromkeys(_ROUTERS.split(), _warn_about_router),
    finish=_finish_routing,
)
rules(
    Canary,
    {
        "maxSurge": _surge_limit,
        "maxUnavailable": _surge_limit,
        "stableService": or_empty(dns_label),
        "canaryService": or_empty(dns_label),
    },
    others=_NO_AFFINITY | {"pingPong": _warn_about_ping_pong},
    finish=_finish_canary,
)
rules(
    BlueGreen,
    {
        "maxUnavailable": _surge_limit,
        "activeService": dns_label,
        "previewService": or_empty(dns_label),
    },
    others=_NO_AFFINITY,
    finish=lambda strategy, at: _check_services_differ(strategy, at, "previewService"),
)
