"""Which image a tag is pinned to, when the hosts have been asked."""

import pytest

from tests.support import manifests
from tests.support.api import serving
from tidelog.services.gateway.image_pinning import Unresolvable, choose_image
from tidelog.shared.messages import image_lookup
from tidelog.shared.messages.image_lookup import Found
from tidelog.shared.model.compute.pins import PIN
from tidelog.shared.model.log import codec

BUILT, REBUILT = Found("sha256:aa", on_host=True), Found("sha256:bb", on_host=True)
PUSHED, MISSING = Found("app@sha256:cc"), Found(problem="it is not there")


@pytest.mark.parametrize(
    ("answers", "image"),
    [
        ((MISSING, BUILT), "sha256:aa"),
        ((PUSHED, BUILT), "sha256:aa"),
        ((PUSHED, MISSING), "app@sha256:cc"),
        ((BUILT, Found("app@sha256:aa", on_host=True)), "app@sha256:aa"),
    ],
)
def test_a_hosts_own_image_comes_first_and_by_its_digest_if_it_has_one(answers, image):
    assert choose_image("app", dict(zip("ab", answers, strict=True))) == image


@pytest.mark.parametrize(
    ("answers", "error"),
    [
        ({}, "no host with Docker"),
        ({"a": MISSING}, "on a: it is not there"),
        ({"a": BUILT, "b": REBUILT}, "it means aa on a, bb on b"),
    ],
)
def test_a_tag_must_mean_one_image(answers, error):
    with pytest.raises(Unresolvable, match=error):
        choose_image("app", answers)


async def test_an_apply_is_refused_whole_until_a_host_can_say_what_the_tag_means():
    web, asked = manifests.workload("Deployment"), []
    web["metadata"]["annotations"] = {PIN: "true"}

    async def agent(data):
        asked.append(data)
        return codec.encode(BUILT)

    async with serving() as api:
        refusal = await api.apply(manifests.resource("ConfigMap"), web, status=422)
        assert "cannot pin the image nginx on a: its agent does not answer" in refusal["detail"]
        assert await api.items("configmaps") == []
        async with api.backend.bus.serve(image_lookup.subject("a"), agent):
            await api.apply(web, web | {"metadata": web["metadata"] | {"name": "worker"}})
        pins = [each["status"]["pinned"]["images"] for each in await api.items("deployments")]
        assert (pins, len(asked)) == ([{"nginx": "sha256:aa"}] * 2, 1)
