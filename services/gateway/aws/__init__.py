"""EC2 Auto Scaling and CloudWatch, as AWS's clients speak them.

`endpoint` checks a request's `signature`, reads it in one of the `protocols`, and calls one of the
`operations`. An operation is a function of an `Account` and its `Parameters`. It reads the world
and sends the usual commands, so nothing here has state of its own.
"""

from aiohttp import web

from tidelog.services.gateway.http.request import Call


async def serve(call: Call) -> web.Response:
    # Most Tidelogs never get such a call, and need not hold the code for it.
    from tidelog.services.gateway.aws.endpoint import answer  # noqa: PLC0415

    return await answer(call)
