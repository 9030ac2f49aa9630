"""What a route is. Its handler's signature both serves it and describes it.

    async def scale(call: Call, query: ScaleQuery, body: ScaleBody) -> Outcome: ...

`query` and `body` are optional, and arrive checked. The result is sent as JSON, an async generator
as JSON lines, and an aiohttp response as it is. Where the type itself does not say what is sent,
`Annotated` does: `Annotated[Json, Shape, OtherShape]`, or `Annotated[web.Response, "text/plain"]`.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_type_hints

from aiohttp import web

from tidelog.services.gateway.access.routes import Access as Access  # noqa: PLC0414 - for tables
from tidelog.services.gateway.access.routes import in_own_namespace, require_own_namespace
from tidelog.services.gateway.http.errors import BadRequest
from tidelog.services.gateway.http.request import JSON, Call
from tidelog.services.gateway.http.streaming import stream
from tidelog.shared.model.log import codec

API = "/api/v1"


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    summary: str = ""
    """For the OpenAPI document, which leaves out a route that has none."""
    access: Access = Access.ADMIN
    takes: Mapping[str, Any] = field(default_factory=dict)
    """For a handler that reads the body itself: the body's type, by media type."""
    when: Callable[[web.Request], bool] = lambda _: True
    """If routes share a method and a path, the first whose `when` is true is used."""

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.handler, include_extras=True)

    async def serve(self, call: Call) -> web.StreamResponse:
        arguments = {}
        if "query" in self.types:
            arguments["query"] = in_own_namespace(
                call, self.access, call.query(self.types["query"])
            )
        elif call.request.query and self.access is not Access.ANYONE:
            raise BadRequest("this route takes no options in the query.")
        has_files = bool(self.takes) and call.request.body_exists
        require_own_namespace(call, self.access, arguments.get("query"), has_files=has_files)
        # A command's token is checked as it is sent. After that, its answer should get through.
        is_command = self.access is Access.DEPLOY
        async with nullcontext() if is_command else call.state.while_valid(call.caller):
            if "body" in self.types:
                arguments["body"] = await call.json(self.types["body"])
            result = await self.handler(call, **arguments)
        if isinstance(result, AsyncGenerator):
            return await stream(call.request, result, call.state.while_valid(call.caller))
        if isinstance(result, web.StreamResponse):
            return result
        return web.Response(body=codec.encode(result), content_type=JSON)
