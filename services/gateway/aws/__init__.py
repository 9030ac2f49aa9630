"""The EC2 Auto Scaling and CloudWatch APIs, for AWS's SDKs and CLI.

`endpoint` checks a request's `signature`, parses it in one of the `protocols`, and calls one of the
`operations`. An operation is a function of an `Account` and its `Parameters`. It reads the current
state and sends ordinary commands, so this package has no state of its own.
"""

from aiohttp import web

from tidelog.services.gateway.http.request import Call


async def serve(call: Call) -> web.Response:
    # Imported on first use, to save memory in the many installations that never use this API.
    from tidelog.services.gateway.aws.endpoint import answer  # noqa: PLC0415

    return await answer(call)
