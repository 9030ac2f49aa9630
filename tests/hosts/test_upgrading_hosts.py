"""A first host and a joined one are upgraded from 0.1.0 in turn, with pods on both."""

import pytest

from tests.support.load import web
from tests.support.releases import RELEASES, check_out
from tests.support.serving import serve, under_load, whole
from tests.support.upgrading import PATIENT, running
from tests.support.waiting import wait_for
from tidelog.shared.version import VERSION

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

PORT = 8080


def test_hosts_are_upgraded_with_no_pod_restarted_and_no_request_lost(
    network, haproxy_program, tmp_path
):
    first, further = map(network.add, ("first", "further"))
    release = check_out(RELEASES["0.1.0"], tmp_path)
    for host in (first, further):
        host.environ["PYTHONPATH"] = str(release.parent)
    first.up("--one-process", "--address", first.address)
    first.apply(PATIENT)
    invitation = first.json("invite")
    further.run("join", invitation["server"], "--token", invitation["token"])
    wait_for(lambda: len(first.json("get", "hosts")["items"]) == 2)
    serve(first, PORT)
    pods = first.json("get", "pods")["items"]
    assert {pod["spec"]["nodeName"] for pod in pods} == {"first", "further"}
    assert whole(further)["services"]["agent"]["version"] == "0.1.0"
    before = running(first)

    with under_load(first, PORT, first) as load:
        for host, flags in ((first, ["--one-process"]), (further, [])):
            host.down("--keep-pods")
            del host.environ["PYTHONPATH"]
            host.up(*flags)
            assert whole(host)["services"]["agent"]["version"] == VERSION
            load.requests.carry_on()
            assert running(first) == before
        first.apply(web("upgraded", PORT))
        wait_for(lambda: not before.keys() & running(first).keys(), 90)
        assert load.requests.answers["upgraded"]
