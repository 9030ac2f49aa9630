from msgspec.structs import replace

from tests.support import documents as d
from tests.support.manifests import document
from tests.support.scene import Scene
from tidelog.services.gateway.views.descriptions import as_page
from tidelog.services.gateway.views.objects import as_object
from tidelog.services.gateway.views.tables import as_row
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL, Listener, Steering


def test_a_service_shows_its_address_its_steering_and_its_trouble():
    with Scene() as scene:
        scene.add_host("one")
        scene.apply(d.service(), d.deployment(2))
        web, world, now = scene.get("svc/web"), scene.world, scene.now

    cells = as_row(world, web, now)["cells"]
    assert [cells[title] for title in ("ADDRESS", "PORT(S)", "PODS")] == ["edge:80", "80/HTTP", "2"]
    assert as_object(world, web, now)["status"]["address"] == "edge:80"

    steered = replace(web, steering=Steering(web.ref, "v1", "v2", weight=5))
    assert ["Canary:", "v2, 5% of requests"] in as_page(world, steered, now)
    shown = as_object(world, steered, now)
    assert shown["spec"]["selector"] == d.WEB | {ROLLOUT_HASH_LABEL: "v1"}
    assert document(shown) == d.service()

    failed = replace(web, listeners={"edge": (Listener(80, problem="it is taken"),)})
    assert as_row(world, failed, now)["cells"]["ADDRESS"] == "<failed>"
    assert ["Problem:", "it is taken"] in as_page(world, failed, now)
    assert "address" not in as_object(world, failed, now)["status"]
