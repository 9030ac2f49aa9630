"""The aiohttp application: it authenticates each request, and turns exceptions into responses."""

from collections import defaultdict
from http import HTTPStatus

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from tidelog.services.gateway.http.auth import SECURITY_HEADERS, authenticate
from tidelog.services.gateway.http.errors import (
    ERROR_MEDIA_TYPE,
    EXPECTED_ERRORS,
    ApiError,
    as_api_error,
)
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.http.route import Access, Route
from tidelog.services.gateway.routes.table import ROUTES
from tidelog.services.gateway.state import State
from tidelog.shared.backend.interface import TooLarge
from tidelog.shared.config import GATEWAY
from tidelog.shared.model.log import codec


def application(state: State) -> web.Application:
    @web.middleware
    async def handle_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.match_info.http_exception:
                await authenticate(Call(request, state), Access.SIGNED_IN)
            return await handler(request)
        except Exception as error:  # noqa: BLE001 - every failure gets a JSON error response
            return _error_response(request, error)

    app = web.Application(middlewares=[handle_errors])
    app.on_response_prepare.append(_add_headers)
    by_endpoint = defaultdict[tuple[str, str], list[Route]](list)
    for route in ROUTES:
        by_endpoint[route.path, route.method].append(route)
    # aiohttp's Allow header is complete only if a path's methods are added consecutively.
    for (path, method), routes in sorted(by_endpoint.items()):
        app.router.add_route(method, path, _handler(routes, state))
    return app


def _handler(routes: list[Route], state: State) -> Handler:
    async def handle(request: web.Request) -> web.StreamResponse:
        route = next((route for route in routes if route.when(request)), None)
        call = await authenticate(Call(request, state), route.access if route else Access.SIGNED_IN)
        if route is None:
            raise web.HTTPNotFound
        return await route.serve(call)

    return handle


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in SECURITY_HEADERS.items():
        response.headers.setdefault(name, value)


def _error_response(request: web.Request, exception: Exception) -> web.Response:
    headers = {}
    match exception:
        case _ if isinstance(exception, EXPECTED_ERRORS):
            error = as_api_error(exception)
        case TooLarge():
            error = ApiError(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"the request is too large: {exception}. Send less at a time.",
            )
        case web.HTTPException():
            route = f"{request.method} {request.rel_url.raw_path}"
            error = ApiError(HTTPStatus(exception.status), f"there is no route {route}.")
            headers = {key: value for key, value in exception.headers.items() if key == "Allow"}
        case _:
            logger = structlog.get_logger().bind(service=GATEWAY)
            # Log the route's pattern, because the path may contain a signal URL's key.
            served = request.match_info.route.resource
            logger.error("a request failed", route=served and served.canonical, exc_info=exception)
            if request.writer.output_size and request.transport:
                # The response has started, so only closing the connection can signal the failure.
                request.transport.close()
            error = ApiError(
                HTTPStatus.INTERNAL_SERVER_ERROR,
                f"an internal error ({type(exception).__name__}). "
                "The gateway's log has the details.",
            )
    if error.status == HTTPStatus.UNAUTHORIZED:
        headers = {"WWW-Authenticate": "Bearer"}
    return web.Response(
        status=error.status,
        headers=headers,
        body=codec.encode(error.as_json()),
        content_type=ERROR_MEDIA_TYPE,
    )
