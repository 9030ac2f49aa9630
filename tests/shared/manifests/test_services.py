import pytest

from tests.support.manifests import document, error, read, resource, warning
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.network.service import (
    MANAGED_BY_ANNOTATION,
    ROLLOUT_HASH_LABEL,
    ServicePort,
)


def service(**spec):
    return resource("Service", spec={"selector": {"app": "web"}, "ports": [{"port": 80}], **spec})


def test_a_service_is_written_back_as_it_was_read():
    port = {"name": "http", "port": 80, "targetPort": "web", "nodePort": 30080}
    first = document(service(type="NodePort", ports=[port]))
    assert first.spec.ports == (ServicePort(80, "http", "web", 30080),)
    assert document(to_manifest(first)) == first


def test_what_a_server_fills_in_is_dropped_in_silence():
    filled = service(
        clusterIP="10.0.0.7",
        clusterIPs=["10.0.0.7"],
        ipFamilies=["IPv4"],
        ipFamilyPolicy="SingleStack",
        sessionAffinity="None",
        internalTrafficPolicy="Cluster",
    )
    assert document(filled) == document(service())


def test_a_rollouts_hash_is_dropped_but_one_that_a_user_pins_is_kept():
    pinned = service(selector={"app": "web", ROLLOUT_HASH_LABEL: "abc"})
    assert ROLLOUT_HASH_LABEL in document(pinned).spec.selector
    pinned["metadata"]["annotations"] = {MANAGED_BY_ANNOTATION: "web"}
    assert document(pinned) == document(service())


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"selector": None}, "spec.selector: is empty, so this Service reaches no pod"),
        ({"sessionAffinity": "ClientIP"}, "spec.sessionAffinity: is ignored"),
    ],
)
def test_what_does_not_carry_over_gets_a_warning(spec, words):
    assert words in warning(service(**spec))


def test_only_a_cluster_ip_of_none_is_kept():
    assert document(service(clusterIP="None", ports=None)).spec.headless
    assert document(service(clusterIP="10.96.0.7")) == document(service())


def test_a_udp_port_is_left_out_with_a_warning():
    both = service(ports=[{"port": 53, "protocol": "UDP"}, {"port": 53}])
    assert "only TCP, not UDP" in warning(both)
    assert read(both).documents[0].spec.ports == (ServicePort(53),)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"loadBalancerSourceRanges": ["10.0.0.0/8"]}, "firewall"),
        ({"ports": None}, "spec.ports: is required"),
        ({"ports": [{"port": 80}, {"port": 80}]}, "spec.ports[1].port: '80' is used twice"),
        ({"ports": [{"port": 70000}]}, "from 1 to 65535"),
    ],
)
def test_a_service_that_cannot_work_is_refused(spec, words):
    assert words in error(service(**spec))
