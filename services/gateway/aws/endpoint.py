"""Handles an AWS API request: authenticates it, runs the operation, and encodes the result."""

import secrets
from hashlib import sha256
from http import HTTPStatus

import structlog
from aiohttp import web

from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.errors import AwsError, ValidationError
from tidelog.services.gateway.aws.operations import service_named
from tidelog.services.gateway.aws.protocols import AwsProtocol, protocol_for
from tidelog.services.gateway.aws.signature import CREDENTIALS_HINT, Signature
from tidelog.services.gateway.http.errors import EXPECTED_ERRORS, as_api_error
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
    protocol = protocol_for(call.request, request_id)
    try:
        response = await _run(call, protocol, request_id)
    except Exception as error:  # noqa: BLE001 - AWS clients can only parse AWS's error format
        response = protocol.error_response(_as_aws_error(error))
    response.headers["x-amzn-RequestId"] = request_id
    return response


async def _run(call: Call, protocol: AwsProtocol, request_id: str) -> web.Response:
    request, state = call.request, call.state
    signature = Signature.parse(request, state.backend.clock())
    if not (namespace := namespace_of(signature.key_id)):
        raise _forbidden("InvalidClientTokenId", "The access key id is not one of Tidelog's.")
    sent = await call.raw_body(MAX_BYTES)
    has_full_access = signature.verify(state.config.token, sent)
    if not has_full_access and not signature.verify(state.config.metrics_token, sent):
        raise _forbidden("SignatureDoesNotMatch", "The signature does not match the secret key.")
    service = service_named(signature.service)
    name, given = protocol.read(call.decompressed(sent, MAX_BYTES))
    if not has_full_access and name != "PutMetricData":
        raise _forbidden("AccessDenied", "This secret access key can only publish metrics.")
    operation, parameters = service.prepare(name, given)
    invocation = request.headers.get("amz-sdk-invocation-id", request_id)
    call_id = sha256(repr((invocation, namespace, name, parameters)).encode()).hexdigest()[:32]
    account = Account(state, namespace, f"an AWS client at {request.remote} ({name})", call_id)
    await state.world()
    return protocol.answer(name, await operation(account, parameters), service.schema)


def _forbidden(code: str, message: str) -> AwsError:
    return AwsError(code, f"{message} {CREDENTIALS_HINT}", HTTPStatus.FORBIDDEN)


def _as_aws_error(error: Exception) -> AwsError:
    match error:
        case AwsError():
            return error
        case NoAnswer():
            return AwsError("ServiceUnavailable", str(error), HTTPStatus.SERVICE_UNAVAILABLE)
        case TooLarge():
            return ValidationError(f"The request is too large: {error}. Send less at a time.")
        case _ if isinstance(error, EXPECTED_ERRORS):
            api_error = as_api_error(error)
            status = api_error.status
            return AwsError(_CODES.get(status, "ValidationError"), str(api_error), status)
    structlog.get_logger().error("an AWS call failed", service=GATEWAY, exc_info=error)
    message = f"An internal error ({type(error).__name__}). The gateway's log has the details."
    return AwsError("InternalFailure", message, HTTPStatus.INTERNAL_SERVER_ERROR)
