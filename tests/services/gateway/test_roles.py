"""Every route, called with every role."""

import json
from typing import NamedTuple

import pytest

from tests.support import heat, tokens
from tests.support.api import TOKEN, serving
from tests.support.manifests import alarm, resource, workload
from tests.support.waiting import eventually
from tidelog.services.alarms import service as alarms
from tidelog.services.gateway.aws import CBOR_PATH
from tidelog.services.gateway.routes import files
from tidelog.services.gateway.routes.table import ROUTES
from tidelog.services.metrics import service as metrics
from tidelog.shared.messages import pod_access
from tidelog.shared.model.log import codec

# `viewer` is a read token that is confined to a namespace, as `deploy` is.
ROLES = {"read", "viewer", "metrics", "deploy", "admin"}
ADMIN = {"admin"}
PUBLISHERS, DEPLOYERS, READERS = ADMIN | {"metrics"}, ADMIN | {"deploy"}, ADMIN | {"read"}
MEMBERS = READERS | {"viewer", "deploy"}
PUBLIC = ROLES | {"nobody"}


class Row(NamedTuple):
    roles: set[str]
    query: dict = {}
    """`{ns}` stands for the namespace that is asked about."""
    body: object = None
    status: int = 200
    """For a role that is allowed."""


def named(name, **more):
    return {"resource": name, "namespace": "{ns}", **more}


HERE, WEB, POD = {"namespace": "{ns}"}, named("deploy/web"), named("pod/{pod}")
NOTE = resource("ConfigMap", "note", data={})
SERIES = {"name": "cpu", "namespace": "tidelog", "dimension": "namespace={ns}"}
AWS = ("POST /", f"POST {CBOR_PATH}")
TABLE = {
    "GET /healthz": Row(PUBLIC),
    "HEAD /healthz": Row(PUBLIC),
    "GET /metrics": Row(READERS),
    "GET status": Row(READERS),
    "GET openapi.json": Row(MEMBERS),
    "GET resources": Row(MEMBERS, named("all", view="detail")),
    "POST apply": Row(DEPLOYERS, HERE, NOTE),
    "POST diff": Row(DEPLOYERS, HERE, NOTE),
    "POST delete": Row(DEPLOYERS, named("cm/note", ignoreNotFound="true")),
    "POST label": Row(DEPLOYERS, WEB, {"labels": {"a": "b"}}),
    "POST scale": Row(DEPLOYERS, WEB | {"replicas": "1"}),
    "POST execute": Row(DEPLOYERS, named("policy/none"), status=404),
    "POST policies/{uid}/{key}/signal": Row(set(), status=403),  # No token stands in for its key.
    "POST set-alarm-state": Row(DEPLOYERS, named("alarm/web", state="OK")),
    "POST deploy": Row(DEPLOYERS, HERE | {"stack": "notes", "dryRun": "true"}, NOTE),
    "POST rollback": Row(DEPLOYERS, HERE | {"stack": "none"}, status=404),
    "GET releases": Row(MEMBERS, HERE),
    "GET rollout": Row(MEMBERS, WEB),
    "POST rollout": Row(DEPLOYERS, WEB | {"action": "resume"}),
    "POST set-image": Row(DEPLOYERS, WEB, {"images": {"app": "nginx"}}),
    "POST set-env": Row(DEPLOYERS, WEB, {"env": {"UNSET": None}}),
    "GET usage": Row(MEMBERS, named("pods")),
    "POST cordon": Row(ADMIN, {"resource": "host/a", "mode": "uncordon"}),
    "POST protect": Row(DEPLOYERS, POD, status=422),  # It is in no AutoScalingGroup.
    "POST set-health": Row(DEPLOYERS, POD | {"healthy": "true"}, status=422),
    "GET containers": Row(MEMBERS, WEB),
    "GET pods/{uid}/logs": Row(MEMBERS, {"container": "app"}),
    "POST pods/{uid}/exec": Row(ADMIN, body={"container": "app", "command": ["true"]}),
    "GET pods/{uid}/exec/{session}": Row(ADMIN),
    "POST pods/{uid}/exec/{session}": Row(ADMIN, body={}),
    "POST metrics": Row(PUBLISHERS, body={"name": "load", "value": 1}),
    "GET metrics": Row(MEMBERS, {"scope": "{ns}"}),
    "GET metrics/statistics": Row(MEMBERS, SERIES),
    "GET log": Row(MEMBERS, HERE),
    "GET events": Row(MEMBERS, HERE),
    "GET activities": Row(MEMBERS, named("rs")),
    "GET why": Row(MEMBERS, WEB),
    "GET problems": Row(MEMBERS),
    "GET diff": Row(MEMBERS, HERE | {"since": "1"}),
    "GET commit": Row(READERS),
    "GET export": Row(READERS),
    "POST what-if": Row(ADMIN, HERE, "not a manifest", status=422),
    "GET dashboard/overview": Row(MEMBERS),
    "GET dashboard/workload": Row(MEMBERS, WEB),
    "GET dashboard/timeline": Row(MEMBERS),
    "GET dashboard/traffic": Row(MEMBERS),
    "GET dashboard/releases": Row(MEMBERS, {"stack": "s", "namespace": "{ns}"}),
    "GET dashboard/causes": Row(MEMBERS, {"position": "{position}", "index": "{index}"}),
    "GET dashboard/policies": Row(MEMBERS, WEB),
    "POST tokens": Row(ADMIN, {"name": "read", "role": "read"}, status=422),  # The name is taken.
    "POST tickets": Row(MEMBERS),
    "POST session": Row(set(), body={"ticket": "forged"}, status=401),  # Nor for a ticket.
    "GET session": Row(MEMBERS),
    "DELETE session": Row(MEMBERS),
    **dict.fromkeys(AWS, Row(set(), status=400)),  # They take only signatures: aws/test_roles.py.
}
PASSWORD = "pa55-of-the-database"


def test_every_route_has_a_row():
    static = {route.path for route in files.routes()}
    served = {
        f"{route.method} {route.path.removeprefix('/api/v1/')}"
        for route in ROUTES
        if not (route.method == "GET" and route.path in static)
    }
    assert served == TABLE.keys(), "Add a row to TABLE, with the roles that may call the route."


def with_metrics_and_alarms(api):
    api.builders["metrics"] = lambda: metrics.build_in_memory(api.backend)
    api.builders["alarms"] = lambda: alarms.build(api.backend)


async def answer_as_agent(_):
    return codec.encode(pod_access.Logs(b"", ""))


class Installation:
    """The namespaces shop and bank, with an app each, and a token for each role."""

    async def furnish(self, api):
        self.api, self.names = api, {}
        secret = resource("Secret", stringData={"password": PASSWORD})
        for ns in ("shop", "bank"):
            await api.apply(workload("Deployment"), alarm(), secret, namespace=ns)
            [pod] = await eventually(lambda ns=ns: self._placed_pods(ns))
            [created, *_] = await api.get("log", resource="deploy/web", namespace=ns)
            self.names[ns] = pod["metadata"] | {"pod": pod["metadata"]["name"], "ns": ns}
            self.names[ns] |= {key: created[key] for key in ("position", "index")}
            self.names[ns] |= {"session": "s", "key": "k", "operation": "ListMetrics"}
        await api.apply(heat.scaled({"outputs": {"up": {"value": heat.GROW}}}), stack="s")
        self.tokens = {
            role: await tokens.create(api, role) for role in ("read", "metrics", "admin")
        }
        self.tokens["deploy"] = await tokens.create(api, "deploy", namespace="shop")
        self.tokens["viewer"] = await tokens.create(api, "read", "viewer", namespace="shop")

    async def _placed_pods(self, ns):
        pods = await self.api.items("pods", namespace=ns)
        return [pod for pod in pods if pod["status"]["reason"] == "Running"]

    async def call(self, route, ns, **credentials):
        row, names = TABLE[route], self.names[ns]
        method, path = route.format(**names).split()
        query = {key: value.format(**names) for key, value in row.query.items()}
        data = None if row.body is None else json.dumps(row.body)
        async with self.api.open(method, path, data=data, **credentials, **query) as response:
            return response.status, await response.text(errors="replace")


@pytest.fixture
async def tidelog():
    async with (
        serving(with_metrics_and_alarms) as api,
        api.backend.bus.serve(pod_access.subject("a"), answer_as_agent),
    ):
        await (made := Installation()).furnish(api)
        yield made


async def test_each_role_may_call_only_its_own_routes(tidelog):
    callers = [
        *((role, {"token": token}) for role, token in tidelog.tokens.items()),
        ("admin", {"token": TOKEN}),
        ("metrics", {"token": tidelog.api.metrics_token}),
    ]
    for role in MEMBERS:
        headers = await tokens.sign_in(tidelog.api, tidelog.tokens[role])
        callers.append((role, {"token": None, "headers": headers}))
    for route, row in TABLE.items():
        for role, credentials in callers:
            renews_session = route == "POST tickets" and not credentials["token"]
            if route in AWS and not credentials["token"]:
                continue
            is_allowed = (role in row.roles or not row.roles) and not renews_session
            status, text = await tidelog.call(route, "shop", **credentials)
            assert status == (row.status if is_allowed else 403), (route, role, text)
        if row.roles and row.roles != PUBLIC:
            assert (await tidelog.call(route, "shop", token=None))[0] == 401, route


async def test_a_confined_token_learns_nothing_from_outside_its_namespace(tidelog):
    for role in ("deploy", "viewer"):
        token = tidelog.tokens[role]
        for route, row in TABLE.items():
            if role in row.roles and route != "GET openapi.json":
                _, text = await tidelog.call(route, "shop", token=token)
                assert not any(word in text for word in ("bank", "Token/", "HostJoined")), route
                if "{" in route + "".join(row.query.values()):
                    assert (await tidelog.call(route, "bank", token=token))[0] == 403, route
        for outside in (
            {"resource": "tokens", "namespace": "shop"},
            {"resource": "host/a", "namespace": "shop"},
            {"resource": "pods", "namespace": "shop", "allNamespaces": "true"},
            {"resource": "pods", "namespace": "bank", "at": "1s"},
            {"resource": "pods", "namespace": "default"},
        ):
            await tidelog.api.get("resources", 403, token=token, **outside)
        await tidelog.api.get("why", token=token, resource="web", namespace="shop")
        for name, ns in (("a", "shop"), ("admin", "shop"), ("web", "bank"), ("s", "shop")):
            async with tidelog.api.open(
                "GET", "why", token=token, resource=name, namespace=ns
            ) as why:
                assert why.status in {403, 404}, name
    overview = await tidelog.api.get("dashboard/overview", token=tidelog.tokens["viewer"])
    assert [row["ref"]["namespace"] for row in overview["workloads"] + overview["alarms"]] == [
        "shop"
    ] * 2


async def test_read_is_shown_no_secret_signal_url_or_token(tidelog):
    api, token = tidelog.api, tidelog.tokens["read"]
    [stack] = await api.items("stack/s", token=tidelog.tokens["admin"])
    signal_key = stack["status"]["outputs"]["up"].split("/")[-2]
    shown = [(await tidelog.call(r, "shop", token=token))[1] for r in TABLE if r.startswith("GET")]
    everything = {"resource": ["secrets", "stacks", "tokens"], "allNamespaces": "true"}
    views = ("object", "row", "page", "detail")
    shown += [await api.get("resources", token=token, view=view, **everything) for view in views]
    shown.append(await api.get("resources", token=token, watch="true", timeout="0.1", **everything))
    shown.append(await api.get("log", token=token, allNamespaces="true"))
    assert "{{ScalingPolicy/" in str(shown)
    for secret in (PASSWORD, signal_key, *tidelog.tokens.values()):
        assert secret not in str(shown)
