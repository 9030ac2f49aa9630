"""The list of problems in the API and for Prometheus, and `why` with a name alone."""

from unittest.mock import patch

import pytest

from tests.support import tokens
from tests.support.api import serving
from tests.support.manifests import resource, workload
from tests.support.waiting import eventually
from tidelog.services.alarms import service as alarms
from tidelog.services.alarms.problems import watcher
from tidelog.services.gateway.routes import problems
from tidelog.shared.backend.interface import Unavailable


@pytest.fixture
async def api(monkeypatch):
    def with_alarms(api):
        api.builders["alarms"] = lambda: alarms.build(api.backend)

    monkeypatch.setattr(watcher, "ROUND_SECONDS", 0.05)
    monkeypatch.setattr(problems, "_RESTART_SECONDS", 0.01)
    async with serving(with_alarms) as api:
        yield api


async def listed(api, **query):
    found = (await api.get("problems", **query))["problems"]
    return [(each["reason"], each["resource"]) for each in found]


async def test_a_problem_is_listed_now_in_the_past_and_for_prometheus(api):
    assert await listed(api) == []
    await api.apply(resource("CompositeAlarm", "page", spec={"alarmRule": "TRUE"}))
    firing = [("AlarmFiring", "CompositeAlarm/page")]
    assert await eventually(lambda: listed(api)) == firing
    async with api.open("GET", "/metrics") as response:
        page = await response.text()
    labels = 'resource="CompositeAlarm/page",namespace="default",reason="AlarmFiring"'
    assert f'tidelog_problem{{{labels},severity="critical"}} 1\n' in page
    assert "tidelog_problems 1\n" in page
    position = (await api.get("problems"))["position"]
    await api.post("delete", resource="compositealarm/page")

    async def is_over():
        return not await listed(api)

    await eventually(is_over)
    assert await listed(api, at=str(position)) == firing


async def test_the_gateway_says_when_the_alarms_service_or_nats_is_down(api):
    await api.stop("alarms")
    assert await listed(api) == [("PartDown", "Tidelog/alarms")]
    with patch.object(api.backend.log, "end", side_effect=Unavailable("away")):
        assert await listed(api) == [("PartDown", "Tidelog/nats")]
    await api.start("alarms")
    assert await listed(api) == []


async def test_a_name_alone_means_the_workload_or_the_only_one_of_that_name(api):
    same = [
        resource(kind, name, data={}) for kind in ("ConfigMap", "Secret") for name in ("web", "env")
    ]
    await api.apply(resource("Namespace", "shop"), workload("Deployment"), *same, namespace="shop")
    assert (await api.get("why", resource="web"))["resource"] == "Deployment/web"
    await api.get("why", 404, resource="web", namespace="default")
    both = await api.get("why", 409, resource="env", namespace="shop")
    assert "Say configmap/env or secret/env" in both["errors"][0]


async def test_a_confined_token_finds_a_name_in_its_own_namespace_only(api):
    token = await tokens.create(api, "deploy", "web", namespace="shop")
    for namespace, name in (("shop", "web"), ("bank", "vault")):
        await api.apply(resource("ConfigMap", name, data={}), namespace=namespace)
    for asker in ({}, {"token": token}):
        assert (await api.get("why", resource="web", **asker))["resource"] == "ConfigMap/web"
    await api.get("why", 404, resource="vault", token=token)
    for name in ("vault", "absent"):
        await api.get("why", 403, resource=name, namespace="bank", token=token)


async def test_why_of_a_resource_ends_with_the_problems_of_its_name(api):
    async def standing(name, **query):
        found = (await api.get("why", resource=name, **query))["standing"]
        return [(each["resource"], each["reason"]) for each in found]

    alarm = resource("CompositeAlarm", "web", spec={"alarmRule": "TRUE"})
    await api.apply(alarm, *(resource("ConfigMap", name, data={}) for name in ("web", "other")))
    await api.apply(resource("ConfigMap", "web", data={}), namespace="shop")
    await eventually(lambda: listed(api))
    assert await standing("cm/web") == [("CompositeAlarm/web", "AlarmFiring")]
    assert await standing("cm/other") == await standing("cm/web", namespace="shop") == []
    assert await standing("compositealarm/web") == []  # Its chain is the explanation.
