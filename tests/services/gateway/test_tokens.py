"""A token's life: it is created, names its commands, and ends with everything that it opened."""

import json

import pytest

from tests.support import tokens
from tests.support.manifests import resource
from tidelog.services.gateway import state
from tidelog.shared.backend.interface import Unavailable

STREAMS = [("log", {"follow": "true"}), ("resources", {"resource": "cm", "watch": "true"})]


def note(name="note"):
    return resource("ConfigMap", name, data={})


async def last_line(response):
    return json.loads((await response.text()).strip().splitlines()[-1])


async def test_a_token_is_listed_without_its_hashes(api):
    await tokens.create(api, "deploy", "ci", expires="90d")
    [listed] = await api.items("tokens")
    assert listed["spec"].keys() == {"role", "namespace", "expires"}
    assert (listed["spec"]["namespace"], listed["status"]) == ("default", {"phase": "Active"})


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"name": "CI, for root"}, "name"),
        ({"name": "ci\n"}, "name"),
        ({"namespace": ""}, "not a valid name"),
        ({"role": "root"}, "role"),
        ({"role": "admin", "namespace": "shop"}, "only read and deploy"),
        ({"expires": "soon"}, "not a lifetime"),
        ({"expires": "0s"}, "not a lifetime"),
        ({"expires": "9" * 30 + "d"}, "not a lifetime"),
    ],
)
async def test_a_token_that_is_asked_for_badly_is_not_created(api, query, words):
    assert (
        words in (await api.post("tokens", 400, **{"name": "ci", "role": "read"} | query))["detail"]
    )
    assert await api.items("tokens") == []


async def test_a_repeated_create_gives_no_token_that_would_not_work(api):
    retry = {"headers": {"Idempotency-Key": "same"}, "name": "ci", "role": "read"}
    token = (await api.post("tokens", **retry))["token"]
    assert "Revoke it first" in (await api.post("tokens", 422, **retry))["detail"]
    await api.get("status", token=token)


async def test_a_token_cannot_be_applied(api):
    answer = await api.apply(resource("Token", spec={"role": "admin"}), status=422)
    assert "tidelog token create" in answer["detail"]


@pytest.mark.parametrize(("route", "query"), STREAMS)
async def test_a_revoked_tokens_streams_and_sign_ins_end(api, route, query):
    token, other = await tokens.create(api, "read"), await tokens.create(api, "read", "other")
    browser = {"token": None, "headers": await tokens.sign_in(api, token)}
    unused = json.dumps({"ticket": (await api.post("tickets", token=token))["ticket"]})
    async with (
        api.open("GET", route, token=token, **query) as by_token,
        api.open("GET", route, **browser, **query) as by_cookie,
        api.open("GET", route, token=other, **query) as unaffected,
    ):
        await api.post("delete", resource="token/read")
        await api.apply(note("later"))
        for response in (by_token, by_cookie):
            assert (await last_line(response))["problem"]["status"] == 401
            assert "later" not in await response.text()
        while b"later" not in await unaffected.content.readline():
            assert not unaffected.content.at_eof()
    # A new token of the same name brings none of them back.
    await tokens.create(api, "read")
    await api.get("status", 401, token=token)
    await api.get("status", 401, **browser)
    await api.post("session", 401, token=None, data=unused)


async def test_an_expired_tokens_streams_and_sign_ins_end(api):
    token = await tokens.create(api, "read", expires="1s")
    headers = await tokens.sign_in(api, token)
    async with api.open("GET", "log", token=token, follow="true") as response:
        assert "has expired" in (await last_line(response))["problem"]["detail"]
    [listed] = await api.items("tokens")
    assert listed["status"]["phase"] == "Expired"
    await api.get("status", 401, token=token)
    await api.get("status", 401, token=None, headers=headers)


async def test_an_admin_can_revoke_its_own_token(api):
    token = await tokens.create(api, "admin")
    await api.post("delete", token=token, resource="token/admin")
    await api.get("status", 401, token=token)


async def test_a_cookie_cannot_shed_its_token(api):
    headers = await tokens.sign_in(api, await tokens.create(api, "read"))
    [token] = await api.items("tokens")
    cookie = headers["Cookie"].replace(f"-{token['metadata']['uid']}", "")
    assert cookie != headers["Cookie"]
    await api.get("status", 401, token=None, headers={"Cookie": cookie})


async def test_why_names_the_token_and_marks_a_name_that_is_only_claimed(api):
    token, ana = await tokens.create(api, "deploy", "ci"), {"Tidelog-User": "ana"}
    await api.apply(note("a"), token=token, headers=ana)
    await api.apply(note("b"), token=token)
    await api.apply(note("c"), headers=ana)
    first = [(await api.get("why", resource=f"cm/{name}"))["chain"][-1] for name in "abc"]
    assert [(event["cause"], event.get("claimed")) for event in first] == [
        ("token ci, claiming to be ana", None),
        ("token ci, for an API client at 127.0.0.1", None),
        ("ana", True),
    ]


async def test_one_tokens_idempotency_key_is_nothing_to_another(api):
    token, key = await tokens.create(api, "deploy"), {"Idempotency-Key": "1"}
    await api.apply(note("theirs"), namespace="bank", headers=key)
    for _ in range(2):
        [result] = (await api.apply(note("ours"), token=token, headers=key))["results"]
        assert (result["name"], result["result"]) == ("ours", "created")


async def test_a_monitors_token_works_while_nats_is_down(api, monkeypatch):
    token = await tokens.create(api, "read")
    await api.get("status", token=token)

    async def unavailable():
        raise Unavailable("NATS is down")

    monkeypatch.setattr(state, "LOG_TIMEOUT_SECONDS", 0.01)
    monkeypatch.setattr(api.backend.log, "end", unavailable)
    assert (await api.get("status", token=token))["log"]["position"] is None
