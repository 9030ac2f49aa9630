"""From an HTTP request to an operation, and from its result or its failure back."""

import secrets
from hashlib import sha256
from http import HTTPStatus

import structlog
from aiohttp import web

from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.errors import AwsError, Invalid
from tidelog.services.gateway.aws.operations import service_named
from tidelog.services.gateway.aws.protocols import Wire, wire_for
from tidelog.services.gateway.aws.signature import GET_CREDENTIALS, Signature
from tidelog.services.gateway.http.errors import EXPECTED, as_problem
from tidelog.services.gateway.http.request import Call
from tidelog.shared.access_keys import namespace_of
from tidelog.shared.backend.interface import TooLarge
from tidelog.shared.config import GATEWAY
from tidelog.shared.messages.samples import MAX_BYTES
from tidelog.shared.model.common import arns
from tidelog.shared.runtime.client import NoAnswer

_CODES = {
    HTTPStatus.REQUEST_TIMEOUT: "RequestTimeout",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "RequestEntityTooLarge",
    HTTPStatus.INTERNAL_SERVER_ERROR: "InternalFailure",
    HTTPStatus.SERVICE_UNAVAILABLE: "ServiceUnavailable",
}


async def answer(call: Call) -> web.Response:
    request_id = arns.uuid_of(secrets.token_hex(16))
    wire = wire_for(call.request, request_id)
    try:
        response = await _run(call, wire, request_id)
    except Exception as error:  # noqa: BLE001 - a client can read only AWS's kind of failure
        response = wire.refuse(_as_aws_error(error))
    response.headers["x-amzn-RequestId"] = request_id
    return response


async def _run(call: Call, wire: Wire, request_id: str) -> web.Response:
    request, state = call.request, call.state
    signature = Signature.of(request, state.backend.clock())
    if not (namespace := namespace_of(signature.key_id)):
        raise _forbidden("InvalidClientTokenId", "The access key id is not one of Tidelog's.")
    sent = await call.sent_body(MAX_BYTES)
    may_do_all = signature.is_by(state.config.token, sent)
    if not may_do_all and not signature.is_by(state.config.metrics_token, sent):
        raise _forbidden("SignatureDoesNotMatch", "The signature is not by this Tidelog's key.")
    service = service_named(signature.service)
    name, given = wire.read(call.decompressed(sent, MAX_BYTES))
    if not may_do_all and name != "PutMetricData":
        raise _forbidden("AccessDenied", "This secret access key can only publish metrics.")
    operation, parameters = service.prepare(name, given)
    invocation = request.headers.get("amz-sdk-invocation-id", request_id)
    call_id = sha256(repr((invocation, namespace, name, parameters)).encode()).hexdigest()[:32]
    account = Account(state, namespace, f"an AWS client at {request.remote} ({name})", call_id)
    await state.world()
    return wire.answer(name, await operation(account, parameters), service.schema)


def _forbidden(code: str, message: str) -> AwsError:
    return AwsError(code, f"{message} {GET_CREDENTIALS}", HTTPStatus.FORBIDDEN)


def _as_aws_error(error: Exception) -> AwsError:
    match error:
        case AwsError():
            return error
        case NoAnswer():
            return AwsError("ServiceUnavailable", str(error), HTTPStatus.SERVICE_UNAVAILABLE)
        case TooLarge():
            return Invalid(f"The request is too large: {error}. Send less at a time.")
        case _ if isinstance(error, EXPECTED):
            status = (problem := as_problem(error)).status
            return AwsError(_CODES.get(status, "ValidationError"), str(problem), status)
    structlog.get_logger().error("an AWS call failed", service=GATEWAY, exc_info=error)
    message = f"A fault in the gateway ({type(error).__name__}). Its own log has the details."
    return AwsError("InternalFailure", message, HTTPStatus.INTERNAL_SERVER_ERROR)
