"""A Service on a real Tidelog, with a real HAProxy."""

import os
import signal

from tests.support.load import Requests, web
from tests.support.tidelog import is_alive
from tests.support.waiting import wait_for
from tidelog.local.home.ports import pick_port


def test_no_request_is_lost_to_a_rolling_update_a_killed_router_or_tidelog_being_down(
    haproxy_program, tidelog
):
    def status():
        return tidelog.json("get", "svc", "web")["status"]

    port = pick_port()
    tidelog.apply(web("v1", port))
    wait_for(lambda: len(status().get("endpoints", ())) == 2 and status().get("address"))
    assert status()["address"] == f"127.0.0.1:{port}"
    old_pods = [pod["status"]["pid"] for pod in tidelog.json("get", "pods")["items"]]
    router = tidelog.pids()["router"]

    with Requests(f"127.0.0.1:{port}", lengths=(0.01, 0.02, 0.5, 0.7)) as requests:
        wait_for(lambda: requests.answers)
        tidelog.apply(web("v2", port))
        wait_for(lambda: requests.answers["v2"])
        os.kill(router, signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, old_pods)))
        haproxy = wait_for(
            lambda: tidelog.json("status")["services"]["router"]["details"].get("haproxy")
        )
        assert "DrainTimedOut" not in tidelog.run("log", "-o", "json").stdout
        tidelog.down("--keep-pods")
        requests.carry_on()
    assert (requests.answers.keys(), requests.failures) == ({"v1", "v2"}, [])
    tidelog.down()
    assert not is_alive(haproxy["pid"])
