"""When certificates are ordered, in virtual time."""

from itertools import pairwise

import pytest

from tests.support.acme import LIFETIME, FakeAuthority, apply_site, start_ordering
from tests.support.documents import document
from tidelog.services.gateway.views.kinds.ingress import IngressView
from tidelog.services.router.acme.client import AcmeError
from tidelog.shared.config import REGISTRY
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.inputs import Label
from tidelog.shared.rules.certificate_requests import thumbprints

REFUSED = AcmeError("unauthorized: wrong answer", refused=True)
OWN = document("Secret", "site", SecretSpec(("password",), "mine"))


@pytest.fixture
def authority(scene):
    authority = FakeAuthority(scene)
    start_ordering(scene, authority)
    return authority


def restart(scene, authority):
    scene.kill("orderer.edge")
    scene.kill("router.edge")
    scene.start("router.edge")
    start_ordering(scene, authority)


def findings(scene):
    view = IngressView(scene.world, scene.get("ing/web"), scene.now)
    return {each.reason: each.message for each in view.why_not(None)}


def gaps(authority):
    return [after - before for before, after in pairwise(authority.times)]


def test_a_certificate_is_ordered_once_and_renewed_at_two_thirds(scene, authority):
    apply_site(scene, "b.test", "a.test")
    scene.run_for(10)
    scene.do(Label, scene.get("secret/site").ref, {"team": "shop"})
    restart(scene, authority)
    scene.run_for(60)
    assert authority.orders == [("a.test", "b.test")]
    assert "due for renewal at" in findings(scene)["Issued"]
    scene.run_for(LIFETIME * 2 / 3)
    assert gaps(authority) == [pytest.approx(LIFETIME * 2 / 3, abs=3)]
    secret = scene.get("secret/site")
    assert scene.run(scene.backend.vault.get(secret.spec.reference))["tls.key"] == b"private key 2"
    assert secret.labels == {"team": "shop"}
    assert not any(b"private key" in codec.encode(entry.commit) for entry in scene.entries)


def test_nothing_is_ordered_unless_both_the_operator_and_the_ingress_ask(scene):
    apply_site(scene, "a.test")
    assert "--acme" in findings(scene)["NotOrdered"]
    apply_site(scene, "a.test", annotations={})
    start_ordering(scene, authority := FakeAuthority(scene))
    scene.run_for(10)
    assert not authority.orders


def test_refusals_stay_under_five_an_hour_across_restarts(scene, authority):
    authority.errors = [REFUSED] * 9
    apply_site(scene, "a.test")
    for _ in range(4):
        scene.run_for(400)
        restart(scene, authority)
    assert gaps(authority) == pytest.approx([60, 240, 960], abs=5)
    order = scene.get("ing/web").orders["site"]
    assert order.retry_at - authority.times[0] > 3600
    assert "(4 attempts): unauthorized: wrong answer" in findings(scene)["OrderFailed"]
    apply_site(scene, "corrected.test")
    scene.run_for(5)
    assert authority.orders[-1] == ("corrected.test",)


def test_retry_after_outlasts_a_restart_and_an_edit_and_holds_no_other_site(scene, authority):
    authority.errors = [AcmeError("rateLimited: wait", refused=True, retry_after=500)]
    apply_site(scene, "a.test")
    scene.run_for(10)
    restart(scene, authority)
    apply_site(scene, "a.test", "b.test")
    apply_site(scene, "other.test", name="other", secret="other")
    scene.run_for(480)
    assert authority.orders == [("a.test",), ("other.test",)]
    scene.run_for(30)
    assert scene.get("secret/site").spec.issued.hosts == ("a.test", "b.test")


def test_an_authority_that_does_not_answer_is_tried_again_soon(scene, authority):
    authority.errors = [AcmeError("did not answer", refused=False)] * 2
    apply_site(scene, "a.test")
    scene.run_for(60)
    assert gaps(authority) == pytest.approx([5, 20], abs=4)
    assert scene.get("secret/site")


def test_of_several_routers_one_orders_and_another_takes_over_if_it_dies(scene):
    scene.add_router("second")
    apply_site(scene, "a.test")
    authorities = {name: FakeAuthority(scene) for name in ("edge", "second")}
    for name, each in authorities.items():
        each.thumbprint = name
        start_ordering(scene, each, name)
    scene.run_for(2.5)
    [first] = [name for name, each in authorities.items() if each.orders]
    assert thumbprints(scene.get("ing/web")) == {"a.test": first}
    scene.kill(f"orderer.{first}")
    [(second, other)] = [each for each in authorities.items() if each[0] != first]
    scene.run_for(290)
    assert not other.orders
    scene.run_for(20)
    assert thumbprints(scene.get("ing/web")) == {"a.test": second}
    assert scene.get("secret/site")


def test_a_new_directory_replaces_the_certificate_but_two_do_not_take_turns(scene, authority):
    apply_site(scene, "a.test")
    scene.run_for(10)
    scene.add_router("second")
    start_ordering(scene, FakeAuthority(scene), "second")
    restart(scene, production := FakeAuthority(scene, directory="https://production.test/dir"))
    scene.run_for(100)
    assert len(production.orders) == len(authority.orders) == 1
    assert scene.get("secret/site").spec.issued.directory == production.directory


def test_ingresses_that_share_a_secret_share_a_certificate_without_wildcards(scene, authority):
    apply_site(scene, "a.test")
    scene.run_for(10)
    answer = apply_site(scene, "b.test", "*.b.test", name="other")
    assert any("HTTP-01 cannot validate" in each.message for each in answer.warnings)
    scene.run_for(10)
    assert thumbprints(scene.get("ing/other")) == {"b.test": "thumbprint"}
    apply_site(scene, "b.test", name="other", annotations={})
    scene.run_for(10)
    assert authority.orders == [("a.test",), ("a.test", "b.test")]
    assert thumbprints(scene.get("ing/other")) == {}


def test_a_users_secret_is_never_overwritten_even_if_it_comes_mid_order(scene, authority):
    apply_site(scene, "a.test")
    scene.apply(OWN, wait=100)
    assert scene.get("secret/site").spec == OWN.spec
    assert len(authority.orders) == 1
    assert "Delete it" in findings(scene)["NotRenewed"]
    scene.delete("secret/site", wait=10)
    assert scene.get("secret/site").spec.issued


def test_a_certificate_waits_for_the_registry_and_is_not_ordered_again(scene, authority):
    apply_site(scene, "a.test")
    scene.kill(REGISTRY)
    scene.run_for(400)
    scene.start(REGISTRY)
    scene.run_for(20)
    assert scene.get("secret/site")
    assert len(authority.orders) == 1


def test_a_certificate_that_is_due_at_once_does_not_cause_a_flood(scene, authority):
    authority.lifetime = 0
    apply_site(scene, "a.test")
    scene.run_for(100)
    assert len(authority.orders) == 2
    assert "clock" in findings(scene)["OrderFailed"]
