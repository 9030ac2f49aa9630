"""Serves the table of routes: each behind the guard, and with its failures as problems."""

from collections import defaultdict
from http import HTTPStatus

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from tidelog.services.gateway.http.auth import HEADERS, admit
from tidelog.services.gateway.http.errors import EXPECTED, PROBLEM, Problem, as_problem
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.route import Access, Route
from tidelog.services.gateway.routes.table import ROUTES
from tidelog.services.gateway.state import State
from tidelog.shared.backend.interface import TooLarge
from tidelog.shared.config import GATEWAY
from tidelog.shared.model.log import codec


def application(state: State) -> web.Application:
    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.match_info.http_exception:
                admit(Call(request, state), Access.TOKEN)
            return await handler(request)
        except Exception as error:  # noqa: BLE001 - every failure is answered as a problem
            return _failure(request, error)

    app = web.Application(middlewares=[answer])
    app.on_response_prepare.append(_add_headers)
    places = defaultdict[tuple[str, str], list[Route]](list)
    for route in ROUTES:
        places[route.path, route.method].append(route)
    # aiohttp gives a whole Allow header only if a path's methods are added together.
    for (path, method), routes in sorted(places.items()):
        app.router.add_route(method, path, _handler(routes, state))
    return app


def _handler(routes: list[Route], state: State) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        call = Call(request, state)
        route = next((route for route in routes if route.when(request)), None)
        admit(call, route.access if route else Access.TOKEN)
        if route is None:
            raise web.HTTPNotFound
        return await route.serve(call)

    return handle


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)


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
            # The route and not the path, which may hold a signal URL's key.
            served = request.match_info.route.resource
            logger.error("a request failed", route=served and served.canonical, exc_info=error)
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
        content_type=PROBLEM,
    )
