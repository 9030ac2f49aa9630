import pytest
from msgspec.structs import replace

from tests.support.documents import service
from tests.support.ingress import backend, ingress, rule
from tidelog.services.replay.virtual.harness import ROOMY_HOST
from tidelog.shared.model.log.host_reports import HostReport
from tidelog.shared.model.log.inputs import Apply, Label
from tidelog.shared.model.network.ingress_annotations import NGINX


@pytest.mark.parametrize("host", ["shop.test", "*.shop.test", ""])
def test_two_ingresses_cannot_claim_one_route(scene, host):
    first, second = ingress(rule(host, "/cart")), ingress(rule(host, "/cart/"), name="second")
    assert "also routes" in scene.refusal(Apply, (first, second))
    scene.apply(first, ingress(rule(host, "/cart", path_type="Exact"), name="exact"))
    assert "Ingress/web in the namespace default also routes" in scene.refusal(Apply, (second,))
    scene.apply(ingress(rule(host, "/moved")), second)


def test_there_is_one_default_backend(scene):
    scene.apply(ingress(defaultBackend=backend()))
    other = ingress(namespace="other", defaultBackend=backend())
    assert "is the default" in scene.refusal(Apply, (other,))


@pytest.mark.parametrize("ours", ["www.shop.test", "*.shop.test"])
@pytest.mark.parametrize("theirs", ["www.shop.test", "*.shop.test"])
def test_one_namespace_cannot_take_anothers_host(scene, ours, theirs):
    scene.apply(ingress(rule(ours, "/a")))
    by_rule = ingress(rule(theirs, "/b"), namespace="other")
    by_tls = ingress(rule("own.test"), namespace="other", tls=[{"hosts": [theirs]}])
    for taker in (by_rule, by_tls):
        assert f"{ours} belongs to the namespace default" in scene.refusal(Apply, (taker,))
    scene.delete("ing/web")
    scene.apply(by_rule)


def test_namespaces_can_share_a_domain(scene):
    scene.apply(ingress(rule("a.shop.test")), ingress(rule("b.shop.test"), namespace="other"))
    assert len(scene.all("ingresses")) == 2


def test_apply_warns_of_what_is_missing_and_of_loopback(scene):
    def warnings(*documents):
        return " ".join(each.message for each in scene.apply(*documents).warnings)

    said = warnings(ingress(rule("a.test"), tls=[{"secretName": "shop"}]))
    assert all(each in said for each in ("no Service/web", "no Secret/shop", "--ingress-address"))
    assert "has no port 81" in warnings(service(), ingress(rule("a.test", port=81)))
    host = scene.all("hosts")[0].name
    report = HostReport(host, replace(ROOMY_HOST, public_ingress=True))
    scene.run(scene.runtimes[f"agent.{host}"].submit(report))
    assert warnings(ingress(rule("a.test"))) == ""


def test_annotate_cannot_add_what_apply_would_refuse(scene):
    scene.apply(ingress(rule("a.test")))
    web = scene.get("ing/web").ref
    assert "could expose the app" in scene.refusal(Label, web, {}, {f"{NGINX}auth-url": "x"})
    assert "Edit the manifest" in scene.refusal(Label, web, {}, {f"{NGINX}use-regex": "true"})
