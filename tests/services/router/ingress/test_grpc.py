"""gRPC through a Service and an Ingress."""

from collections import Counter
from contextlib import asynccontextmanager

import grpc

from tests.services.router.ingress_site import tls
from tests.support.ingress import ingress, key_pair, rule
from tidelog.services.router.routes import FULL_SHARE


@asynccontextmanager
async def grpc_server(name, values=None):
    async def who(_request, _context):
        return name.encode()

    server = grpc.aio.server()
    methods = {"Who": grpc.unary_unary_rpc_method_handler(who)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", methods)])
    if values:
        credentials = grpc.ssl_server_credentials([(values["tls.key"], values["tls.crt"])])
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        await server.stop(None)


async def grpc_calls(address, values=None):
    """Twenty calls on one connection."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.ssl_target_name_override", "rpc.test")]
    if values:
        credentials = grpc.ssl_channel_credentials(values["tls.crt"])
        channel = grpc.aio.secure_channel(address, credentials, options)
    else:
        channel = grpc.aio.insecure_channel(address, options)
    async with channel:
        who = channel.unary_unary("/Test/Who")
        return Counter([(await who(b"", timeout=20)).decode() for _ in range(20)])


async def test_grpc_is_balanced_and_split_by_request_inside_and_outside(site):
    async with grpc_server("x") as x, grpc_server("y") as y:
        values = key_pair("rpc.test")
        await site.apply(
            site.service("rpc", x, "grpc"),
            await site.secret("rpc", values),
            ingress(rule("rpc.test", "/", "rpc"), tls=tls("rpc")),
        )
        for fields, expected in (
            ({"stable": {"1": x, "2": y}}, {"x": 10, "y": 10}),
            ({"stable": {"1": x}, "canary": {"2": y}, "share": FULL_SHARE // 4}, {"x": 15, "y": 5}),
        ):
            site.route_fields["rpc"] = fields
            await site.settle()
            assert await grpc_calls(site.applied.listeners[-1].address) == expected
            assert await grpc_calls(f"127.0.0.1:{site.https}", values) == expected


async def test_a_backend_that_speaks_tls_is_reached_by_tls(site):
    values = key_pair("rpc.test")
    async with grpc_server("x", values) as x:
        await site.apply(site.service("rpc", x, "grpc"), await site.secret("rpc", values))
        assert await grpc_calls(site.applied.listeners[-1].address, values) == {"x": 20}
        grpcs = {"backend-protocol": "GRPCS"}
        await site.apply(ingress(rule("rpc.test", "/", "rpc"), tls=tls("rpc"), nginx=grpcs))
        assert await grpc_calls(f"127.0.0.1:{site.https}", values) == {"x": 20}
