"""The call of a `grpc` probe: grpc.health.v1's Check, without TLS, as the kubelet makes it."""

from grpclib.client import Channel
from grpclib.const import Status
from grpclib.exceptions import GRPCError
from grpclib.health.v1.health_grpc import HealthStub
from grpclib.health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from tidelog.shared.model.compute.probes import Grpc


async def check(action: Grpc, address: str, port: int) -> str:
    """The error, or "" if none. No error quotes the server's message, which could hold a secret."""
    call = "the gRPC health check" + (f" of {action.service}" if action.service else "")
    try:
        async with Channel(address, port) as channel:
            reply = await HealthStub(channel).Check(HealthCheckRequest(service=action.service))
        status = HealthCheckResponse.ServingStatus.Name(reply.status)
    except GRPCError as error:
        if error.status is Status.UNIMPLEMENTED:
            return f"the server on port {action.port} does not implement grpc.health.v1.Health"
        status = error.status.name
    except Exception:  # noqa: BLE001 (a bad reply raises from grpclib, h2 or protobuf)
        return f"{call} got no valid answer on port {action.port}"
    return "" if status == "SERVING" else f"{call} gave {status}"
