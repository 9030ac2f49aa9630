"""The routes, who may call them, and how their failures look."""

import hmac
from collections.abc import Awaitable, Callable
from http import HTTPStatus

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from tidelog.services.gateway.call import Call
from tidelog.services.gateway.problems import EXPECTED, Problem, as_problem
from tidelog.services.gateway.routes import (
    commands,
    health,
    history,
    metrics,
    pods,
    resources,
    rewind,
    rollouts,
)
from tidelog.services.gateway.state import State
from tidelog.shared.backend.interface import TooLarge
from tidelog.shared.config import GATEWAY, GatewayConfig
from tidelog.shared.model import codec

Route = Callable[[Call], Awaitable[object]]
"""It returns what to send as JSON, or a response of its own."""

_OPEN = ("GET", "/healthz")
_PUBLISH = ("POST", "/api/v1/metrics")
ROUTES: dict[tuple[str, str], Route] = {
    _OPEN: health.healthz,
    _PUBLISH: metrics.publish,
    ("GET", "/api/v1/metrics"): metrics.list_series,
    ("GET", "/api/v1/metrics/statistics"): metrics.statistics,
    ("GET", "/api/v1/status"): health.status,
    ("GET", "/api/v1/resources"): resources.resources,
    ("GET", "/api/v1/events"): history.events,
    ("GET", "/api/v1/activities"): history.group_activities,
    ("GET", "/api/v1/log"): history.log,
    ("GET", "/api/v1/why"): history.why,
    ("GET", "/api/v1/diff"): rewind.diff,
    ("GET", "/api/v1/commit"): rewind.commit,
    ("GET", "/api/v1/export"): rewind.export,
    ("POST", "/api/v1/apply"): commands.apply,
    ("POST", "/api/v1/delete"): commands.delete,
    ("POST", "/api/v1/label"): commands.label,
    ("POST", "/api/v1/scale"): commands.scale,
    ("GET", "/api/v1/rollout"): rollouts.progress,
    ("POST", "/api/v1/rollout"): rollouts.act,
    ("POST", "/api/v1/set-image"): rollouts.set_image,
    ("POST", "/api/v1/execute"): commands.execute,
    ("POST", "/api/v1/set-alarm-state"): commands.set_alarm_state,
    ("POST", "/api/v1/cordon"): commands.cordon,
    ("POST", "/api/v1/protect"): commands.protect,
    ("POST", "/api/v1/set-health"): commands.set_health,
    ("GET", "/api/v1/containers"): pods.containers,
    ("GET", "/api/v1/pods/{uid}/logs"): pods.read_logs,
    ("POST", "/api/v1/pods/{uid}/exec"): pods.start_exec,
    ("GET", "/api/v1/pods/{uid}/exec/{session}"): pods.read_exec,
    ("POST", "/api/v1/pods/{uid}/exec/{session}"): pods.write_exec,
}


def application(state: State) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _authorize(request, state.config)
            return await handler(request)
        except Exception as error:  # noqa: BLE001 - every failure is answered as a problem
            return _failure(request, error)

    app = web.Application(middlewares=[guard])
    for (method, path), route in ROUTES.items():
        app.router.add_route(method, path, _handler(route, state))
    return app


def _handler(route: Route, state: State) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        result = await route(Call(request, state))
        if isinstance(result, web.StreamResponse):
            return result
        return web.Response(body=codec.encode(result), content_type="application/json")

    return handle


def _authorize(request: web.Request, config: GatewayConfig) -> None:
    route = (request.method, request.path)
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    given = token.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""

    def holds(expected: str) -> bool:
        return bool(given) and hmac.compare_digest(given, expected.encode())

    if route == _OPEN or holds(config.token):
        return
    if not holds(config.metrics_token):
        raise Problem(
            HTTPStatus.UNAUTHORIZED,
            "the token is missing or wrong. `tidelog env`, run where Tidelog runs, prints "
            "TIDELOG_TOKEN; HTTP clients send it as `Authorization: Bearer TOKEN`.",
        )
    if route != _PUBLISH:
        raise Problem(HTTPStatus.FORBIDDEN, "this token can only publish metrics.")


def _failure(request: web.Request, error: Exception) -> web.Response:
    headers = {}
    match error:
        case _ if isinstance(error, EXPECTED):
            problem = as_problem(error)
        case TooLarge():
            problem = Problem(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"the request is too large: {error}. Send less at a time.",
            )
        case web.HTTPException():
            route = f"{request.method} {request.rel_url.raw_path}"
            problem = Problem(HTTPStatus(error.status), f"there is no route {route}.")
            headers = {key: value for key, value in error.headers.items() if key == "Allow"}
        case _:
            logger = structlog.get_logger().bind(service=GATEWAY)
            logger.error("a request failed", path=request.rel_url.raw_path, exc_info=error)
            if request.writer.output_size and request.transport:
                # A stream has begun, and only a broken connection can say that it is not whole.
                request.transport.close()
            problem = Problem(
                HTTPStatus.INTERNAL_SERVER_ERROR,
                f"a fault in the gateway ({type(error).__name__}). Its own log has the details.",
            )
    if problem.status == HTTPStatus.UNAUTHORIZED:
        headers = {"WWW-Authenticate": "Bearer"}
    return web.Response(
        status=problem.status,
        headers=headers,
        body=codec.encode(problem.as_json()),
        content_type="application/problem+json",
    )
