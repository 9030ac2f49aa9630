import pytest
from nats.js.api import ClusterInfo, PeerInfo

from tests.support.cluster import Cluster
from tidelog.local.supervision.nats_watchdog import is_heard

SECOND = 10**9


@pytest.mark.parametrize(
    ("leader", "own", "heard"),
    [
        ("node-1", None, True),
        ("node-2", PeerInfo("node-1", current=True, active=SECOND), True),
        ("node-2", PeerInfo("node-1", current=False, active=SECOND, lag=10**6), True),
        ("node-2", PeerInfo("node-1", current=False, active=60 * SECOND), False),
        ("node-2", PeerInfo("node-1", current=False, active=0), False),
        ("node-2", None, False),
    ],
)
def test_a_node_takes_part_while_the_leader_hears_from_it(leader, own, heard):
    replicas = [PeerInfo("node-3", current=True, active=SECOND), *filter(None, [own])]
    assert is_heard("node-1", ClusterInfo(leader=leader, replicas=replicas)) == heard


@pytest.mark.long
@pytest.mark.timeout(400)
def test_a_node_restarts_a_nats_that_runs_and_takes_no_part(network, tmp_path):
    cluster = Cluster(network, tmp_path / "cluster.json", "--one-process")
    cluster.start_all()
    node = cluster.nodes[0]
    stuck = cluster.until_whole()["nats"]["pid"]
    node.output("sh", "-c", f"kill -STOP {stuck}")
    assert cluster.until_whole()["nats"]["pid"] != stuck
    assert "restarting NATS" in (node.home / "tidelog.log").read_text()
