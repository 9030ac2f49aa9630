"""What a tag means on a real engine, and how long its image is kept."""

from contextlib import aclosing
from types import SimpleNamespace

import pytest

from tests.support.docker import clean_up_after, docker, require_image
from tests.support.documents import deployment, template
from tidelog.local.home.ports import pick_port
from tidelog.services.agent.docker.engine import Engine
from tidelog.services.agent.docker.pinned_images import PinnedImages, ensure_pinned
from tidelog.services.agent.launch import LaunchSpec, StartBlocked
from tidelog.services.agent.store import PodStore
from tidelog.shared.messages.image_lookup import Lookup
from tidelog.shared.model.compute.pins import Pins
from tidelog.shared.model.compute.pod_template import Container
from tidelog.shared.model.world import World
from tidelog.shared.rules.pinning import with_pins

pytestmark = pytest.mark.docker


@pytest.fixture
async def host(tmp_path):
    async def catch_up():
        pass

    base, tag = require_image(), f"127.0.0.1:{pick_port()}/app:dev"
    runtime = SimpleNamespace(world=World(), replica=SimpleNamespace(catch_up=catch_up))
    async with aclosing(Engine()) as engine:
        store = PodStore(tmp_path)
        images = PinnedImages(runtime, engine, store)
        yield SimpleNamespace(
            images=images, engine=engine, store=store, world=runtime.world, tag=tag, base=base
        )
    clean_up_after(tmp_path)


async def test_an_image_is_kept_until_two_sweeps_have_found_no_revision_of_it(host):
    recipe = f"FROM {host.base}\nENV NAME={host.tag}\n".encode()
    docker("build", "--quiet", "--tag", host.tag, "-", data=recipe)
    image = (await host.images.look_up(Lookup(host.tag))).image
    docker("rmi", host.tag)
    spec = deployment(runs=template(image=host.tag)).spec
    host.world.resources["web"] = with_pins(spec, Pins(images={host.tag: image}))
    for _ in range(2):
        await host.images.sweep()
    host.world.resources.clear()
    await host.images.sweep()
    assert image in docker("images", "--quiet", "--no-trunc")
    await host.images.sweep()
    assert image not in docker("images", "--quiet", "--no-trunc")


@pytest.mark.parametrize(
    ("name", "policy", "problem"),
    [
        ("{}", "Never", "Build or load it there"),
        ("{}", None, "connection refused"),
        ("{}/../../containers", None, "not the name of an image"),
        ("{}?x", None, "not the name of an image"),
    ],
)
async def test_a_tag_that_means_nothing_says_why(host, name, policy, problem):
    found = await host.images.look_up(Lookup(name.format(host.tag), policy))
    assert (found.image, problem in found.problem) == ("", True)


async def test_a_host_that_lacks_a_local_image_does_not_run_another_of_that_name(host):
    docker("tag", host.base, host.tag)
    launch = LaunchSpec(
        (), (), {}, {}, (), (), has_secrets=False, pinned_image=f"sha256:{'0' * 64}"
    )
    try:
        with pytest.raises(StartBlocked, match="lacks the local image sha256:000000000000"):
            await ensure_pinned(host.engine, host.store, Container("app", host.tag), launch)
    finally:
        docker("rmi", host.tag)
