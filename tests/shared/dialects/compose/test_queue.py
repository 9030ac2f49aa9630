import pytest

from tests.support.compose_projects import read, web


@pytest.mark.parametrize(
    ("address", "port"), [("cache:7000", 7000), ("cache", 6379), ("redis://:a@cache/1", 6379)]
)
def test_a_queues_address_opens_the_port_of_its_service(address, port):
    queue = f"{{max: 4, redis: {{address: '{address}', list: a}}, perPod: 2}}"
    result = read(web(f"x-tidelog: {{autoscale: {queue}}}", "  cache: {image: redis}")).manifests
    (service,) = (d.spec for d in result.documents if (d.kind, d.name) == ("Service", "cache"))
    assert [each.port for each in service.ports] == [port]
