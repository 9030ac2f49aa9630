"""Handles an AWS API request: authenticates it, runs the operation, and encodes the result."""

import secrets
from hashlib import sha256
from http import HTTPStatus

import structlog
from aiohttp import web

from tidelog.services.gateway.access.caller import Caller
from tidelog.services.gateway.access.tokens import aws_key, stored_aws_key
from tidelog.services.gateway.aws.account import Account
from tidelog.services.gateway.aws.errors import AwsError, ValidationError
from tidelog.services.gateway.aws.operations import service_named
from tidelog.services.gateway.aws.protocols import AwsProtocol
from tidelog.services.gateway.aws.protocols.query import Ec2Query, Query
from tidelog.services.gateway.aws.protocols.rpc import Json
from tidelog.services.gateway.aws.signature import CREDENTIALS_HINT, Signature
from tidelog.services.gateway.http.errors import EXPECTED_ERRORS, Forbidden, as_api_error
from tidelog.services.gateway.http.request import Call
from tidelog.services.gateway.state import State
from tidelog.shared.access_keys import key_id_for, namespace_of
from tidelog.shared.backend.interface import TooLarge
from tidelog.shared.config import GATEWAY
from tidelog.shared.messages.samples import MAX_BYTES
from tidelog.shared.model.common import arns
from tidelog.shared.model.config.token import Token
from tidelog.shared.runtime.client import NoAnswer

_CODES = {
    HTTPStatus.UNAUTHORIZED: "ExpiredToken",
    HTTPStatus.FORBIDDEN: "AccessDenied",
    HTTPStatus.REQUEST_TIMEOUT: "RequestTimeout",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "RequestEntityTooLarge",
    HTTPStatus.INTERNAL_SERVER_ERROR: "InternalFailure",
    HTTPStatus.SERVICE_UNAVAILABLE: "ServiceUnavailable",
}


async def answer(call: Call) -> web.Response:
    request_id = arns.uuid_of(secrets.token_hex(16))
    protocol = _protocol_for(call.request, request_id)
    try:
        response = await _run(call, protocol, request_id)
    except Exception as error:  # noqa: BLE001 - AWS clients can only parse AWS's error format
        response = protocol.error_response(_as_aws_error(error))
    response.headers["x-amzn-RequestId"] = request_id
    return response


def _protocol_for(request: web.Request, request_id: str) -> AwsProtocol:
    """Chosen before the signature is checked, so that the client can read that refusal too."""
    if operation := request.match_info.get("operation"):
        # Only this protocol needs cbor2.
        from tidelog.services.gateway.aws.protocols.cbor import Cbor  # noqa: PLC0415

        return Cbor(operation)
    if target := request.headers.get("X-Amz-Target"):
        return Json(target.rpartition(".")[2])
    is_ec2 = "/ec2/aws4_request" in request.headers.get("Authorization", "")
    return (Ec2Query if is_ec2 else Query)(request.rel_url.raw_query_string, request_id)


async def _run(call: Call, protocol: AwsProtocol, request_id: str) -> web.Response:
    request, state = call.request, call.state
    signature = Signature.parse(request, state.backend.clock())
    if not (namespace := namespace_of(signature.key_id)):
        raise _forbidden("InvalidClientTokenId", "The access key id is not one of Tidelog's.")
    sent = await call.raw_body(MAX_BYTES)
    caller = await _authenticate(state, signature, sent)
    service = service_named(signature.service)
    name, given = protocol.read(call.decompressed(sent, MAX_BYTES))
    _authorize(caller, name, namespace)
    operation, parameters = service.prepare(name, given)
    invocation = caller.command_id(request.headers.get("amz-sdk-invocation-id", request_id))
    call_id = sha256(repr((invocation, namespace, name, parameters)).encode()).hexdigest()[:32]
    who = caller.log_name(f"an AWS client at {request.remote} ({name})")
    account = Account(state, caller, namespace, signature.region, who, call_id)
    return protocol.answer(name, await operation(account, parameters), service.schema)


async def _authenticate(state: State, signature: Signature, body: bytes) -> Caller:
    home, metrics = state.config.token, state.config.metrics_token
    tokens = (await state.world()).all(Token)
    callers = {aws_key(metrics): Caller("metrics"), aws_key(home): Caller("admin")}
    callers |= {stored_aws_key(home, each.spec): Caller.holding(each) for each in tokens}
    if not (caller := signature.signer(body, callers)):
        raise _forbidden("SignatureDoesNotMatch", "The signature does not match the secret key.")
    state.require_valid(caller)
    return caller


def _authorize(caller: Caller, operation: str, namespace: str) -> None:
    """AWS names each read Describe, List or Get. The commands of the rest are checked when sent."""
    if operation == "PutMetricData":
        roles = {"metrics"}
    else:
        is_read = operation.startswith(("Describe", "List", "Get"))
        roles = {"read", "deploy"} if is_read else {"deploy"}
    if caller.role not in {"admin", *roles}:
        raise caller.refusal()
    if not caller.sees(namespace):
        own = caller.namespace
        raise Forbidden(
            f"{caller} is for the namespace {own}. Set AWS_ACCESS_KEY_ID to {key_id_for(own)}."
        )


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
