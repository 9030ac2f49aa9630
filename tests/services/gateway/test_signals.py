import pytest

from tests.support import heat
from tests.support import manifests as make
from tests.support.api import TOKEN
from tests.support.waiting import eventually
from tidelog.services.gateway.routes.signals import signal_path


@pytest.fixture
async def url(api):
    grow = make.policy(scalingAdjustment=1, cooldown=600)
    await api.apply(make.launch_configuration(), make.group(), grow)
    await api.ready_pods(1)
    [policy] = await api.items("policy")
    return signal_path(TOKEN, policy["metadata"]["uid"])


async def test_a_signal_needs_no_token_and_is_dropped_during_a_cooldown(api, url):
    assert (await api.post(url, token=None, data="anything"))["result"] == "executed"
    await api.ready_pods(2)
    assert (await api.post(url, token=None))["result"] == "dropped"
    assert (await api.items("asg"))[0]["status"]["replicas"] == 2


async def test_a_signal_urls_key_runs_one_policy_and_nothing_else(api, url):
    *_, uid, key, _ = url.split("/")
    await api.apply(make.policy() | {"metadata": {"name": "other"}})
    [other] = await api.items("policy/other")
    await api.post(url.replace(uid, other["metadata"]["uid"]), 403, token=None)
    await api.post(url.replace(key, "\u00e9" + key[1:]), 403, token=None)
    await api.get(url, 401, token=None)
    await api.post("execute", 401, token=key, resource="policy/web")
    await api.post("delete", resource="policy/web")
    await api.apply(make.policy(scalingAdjustment=1))
    await api.post(url, 404, token=None)


async def test_a_signal_leaves_neither_its_key_nor_words_of_its_senders_in_the_log(api, url):
    await api.post(url, token=None, headers={"Tidelog-User": "chosen", "Idempotency-Key": "chosen"})
    log = api.backend.log
    written = b"".join([await log.read(n + 1) for n in range(await log.end())]).decode()
    assert "a signal from 127.0.0.1" in written
    assert "chosen" not in written
    assert url.split("/")[-2] not in written


async def test_a_stacks_outputs_have_its_policies_urls_and_its_groups_size(api):
    size = {"value": {"get_attr": ["web", "current_size"]}}
    await api.apply(heat.scaled({"outputs": {"up": {"value": heat.GROW}, "size": size}}), stack="s")
    url = (await api.items("stack/s"))[0]["status"]["outputs"]["up"]
    async with api.session.post(url) as response:
        assert (await response.json())["result"] == "executed"

    async def has_grown():
        return (await api.items("stack/s"))[0]["status"]["outputs"]["size"] == "2"

    await eventually(has_grown)
