"""EC2 Auto Scaling, CloudWatch and EC2's launch templates, for AWS's SDKs and CLI.

`endpoint` checks a request's `signature`, parses it in one of the `protocols`, and calls one of the
`operations`. An operation is a function of an `Account` and its `Parameters`. It reads the current
state and sends ordinary commands, so this package has no state of its own.
"""

from aiohttp import web

from tidelog.services.gateway.http.request import Call

CBOR_PATH = "/service/GraniteServiceVersion20100801/operation/{operation}"
"""Granite is CloudWatch's name in AWS's models. Every other protocol posts to `/`."""


async def serve(call: Call) -> web.Response:
    # Imported on first use, to save memory in the many installations that never use this API.
    from tidelog.services.gateway.aws.endpoint import answer  # noqa: PLC0415

    return await answer(call)
