"""Several routers serve the same Services."""

import asyncio

import pytest

from tests.support.documents import deployment, service
from tests.support.scene import Scene
from tidelog.services.gateway.views.kinds.service import service_status
from tidelog.services.router.cluster_totals import Totals
from tidelog.shared.messages.samples import Sample


@pytest.fixture
def scene():
    with Scene() as scene:
        for name in ("a", "b", "c"):
            scene.add_host(name)
            scene.add_router(name)
        scene.apply(service(), deployment(2))
        yield scene


def published(scene, **rates):
    """Each name and value that comes out, when these routers measure those rates."""

    async def measure():
        totals = {name: Totals(scene.runtimes[f"router.{name}"]) for name in rates}
        listening = [asyncio.create_task(each.listen()) for each in totals.values()]
        await asyncio.sleep(0.01)
        shared = await asyncio.gather(
            *(
                totals[name].share([Sample("requests_per_second", rate), Sample("latency", 1)])
                for name, rate in rates.items()
            )
        )
        for task in listening:
            task.cancel()
        await asyncio.wait(listening)
        return sorted((sample.name, sample.value) for samples in shared for sample in samples)

    return scene.run(measure())


def lose(scene, name):
    scene.kill(f"agent.{name}")
    scene.kill(f"router.{name}")
    scene.run_for(40)


def test_rates_are_published_once_as_their_sum_and_latencies_by_each(scene):
    latency = ("latency", 1)
    assert published(scene, a=10, b=5, c=0) == [*[latency] * 3, ("requests_per_second", 15)]
    lose(scene, "a")
    assert published(scene, b=5, c=1) == [*[latency] * 2, ("requests_per_second", 6)]


@pytest.mark.parametrize("rates", [{"b": 5, "c": 1}, {"a": 5, "b": 1}, {"c": 5}])
def test_part_of_the_traffic_is_not_published_as_all_of_it(scene, rates):
    assert published(scene, **rates) == [("latency", 1)] * len(rates)


def test_nothing_is_idle_while_a_router_is_silent_on_a_host_that_is_not_lost(scene):
    idle = ("requests_per_second", 0)
    assert idle not in published(scene, b=0, c=0)
    lose(scene, "a")
    assert idle in published(scene, b=0, c=0)


def test_a_service_gives_no_address_on_a_lost_host(scene):
    lose(scene, "a")
    status = service_status(scene.world, scene.get("svc/web"))
    assert [port["router"] for port in status["ports"]] == ["b", "c"]
