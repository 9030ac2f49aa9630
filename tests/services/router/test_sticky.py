"""A cookie keeps a browser on one version of a Rollout."""

from collections import Counter

import pytest
from msgspec.structs import replace

from tests.services.router.test_haproxy import changed, fetch, pool, route, serve
from tests.support.documents import deployment
from tests.support.rollouts import HOLD, release, tell
from tidelog.services.router.routes import FULL_SHARE
from tidelog.shared.model.log.inputs import Abort, Label
from tidelog.shared.model.workloads.group import STICKY, check_annotation
from tidelog.shared.model.workloads.strategies import Canary, Step, TrafficRouting

ROUTED = Canary(
    steps=(Step(set_weight=50), HOLD),
    stable_service="web",
    canary_service="trial",
    traffic_routing=TrafficRouting(),
)


async def first_visit(client, url):
    async with client.get(url) as response:
        [cookie] = response.headers.getall("Set-Cookie")
        return cookie.partition(";")[0], await response.text()


async def test_a_browser_moves_only_when_the_weight_passes_it(proxy, client, apps):
    a, b, _ = apps
    web = route(a, canary=pool(b), share=FULL_SHARE // 4, sticky=True)
    url = await serve(proxy, web)
    worker = (await proxy.master.status()).current.pid
    browsers = dict([await first_visit(client, url) for _ in range(40)])

    async def versions():
        return {each: await fetch(client, url, Cookie=f"own=1; {each}") for each in browsers}

    assert 9 <= Counter(browsers.values())["b"] <= 11
    assert await versions() == await versions() == browsers
    await serve(proxy, changed(web, share=FULL_SHARE // 2))
    raised = await versions()
    assert 19 <= Counter(raised.values())["b"] <= 21
    assert all(raised[each] == "b" for each, version in browsers.items() if version == "b")
    await serve(proxy, changed(web, share=0))
    assert set((await versions()).values()) == {"a"}
    assert (await proxy.master.status()).current.pid == worker


async def test_a_cookie_is_set_only_during_a_split_and_replaces_a_bad_one(proxy, client, apps):
    a, b, _ = apps
    web = route(a, canary=pool(b), share=1, sticky=True)
    url, name = await serve(proxy, web), f"tidelog-{web.service.uid}"

    async def gets_a_cookie(value):
        async with client.get(url, headers={"Cookie": f"{name}={value}"}) as response:
            assert await response.text() == "a"
            return "Set-Cookie" in response.headers

    assert not await gets_a_cookie("999999")
    for bad in ("", "-1", "canary", "0x", "1000000", "9" * 30):
        assert await gets_a_cookie(bad)
    for other in (changed(web, share=0), changed(web, sticky=False)):
        await serve(proxy, other)
        assert not await gets_a_cookie("")


def test_only_the_split_service_of_a_rollout_that_asks_is_sticky(scene):
    def sticky():
        return {
            each.service.name: each.share for each in scene.routers["edge"].routes if each.sticky
        }

    release(scene, ROUTED, "v1", "v2")
    pods = {pod.uid for pod in scene.pods}
    assert sticky() == {}
    scene.do(Label, scene.get("ro/web").ref, {}, {STICKY: "cookie"})
    assert sticky() == {"web": FULL_SHARE // 2}
    assert {pod.uid for pod in scene.pods} == pods
    tell(scene, Abort)
    assert sticky() == {"web": 0}
    scene.do(Label, scene.get("ro/web").ref, {}, {STICKY: None})
    assert sticky() == {}


def test_an_annotation_that_cannot_work_is_reported(scene):
    [warning] = scene.apply(replace(deployment(1), annotations={STICKY: "cookie"})).warnings
    assert "needs a Rollout's canary with trafficRouting" in warning.message
    with pytest.raises(ValueError, match="Write cookie"):
        check_annotation(STICKY, "true")
