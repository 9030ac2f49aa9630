"""A cluster of 0.1.0 gets this Tidelog node by node, and then a newer nats-server all at once."""

import re
import shutil

import pytest

from tests.support.cluster import Cluster
from tests.support.load import Commands, api, notes
from tests.support.releases import RELEASES, check_out
from tidelog.local.programs import lookup
from tidelog.shared.version import VERSION

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

OLD = "2.10.27"


def servers(cluster):
    """Every version of nats-server that each node has run, in order."""
    logs = ((node.home / "nats/nats.log").read_text() for node in cluster.nodes)
    return [list(dict.fromkeys(re.findall(r"Version: +(\S+)", log))) for log in logs]


def test_an_upgrade_never_mixes_servers_and_loses_no_commit(nats_program, network, tmp_path):
    new = lookup.dotted(lookup.version_of(nats_program))
    old_program = lookup.find_nats_version(lookup.parse_version(OLD.encode()))
    if not old_program or new == OLD:
        pytest.skip(f"it takes nats-server {OLD} and a newer one")
    cluster = Cluster(network, tmp_path / "cluster.json", "--one-process")
    release, acknowledged = check_out(RELEASES["0.1.0"], tmp_path), set()
    for node in cluster.nodes:
        node.environ["PYTHONPATH"] = str(release.parent)
        node.environ["PATH"] = f"{old_program.parent}:{node.environ['PATH']}"
    cluster.start_all()
    assert cluster.until_whole()["services"]["registry"]["version"] == "0.1.0"

    for node in cluster.nodes:
        other = cluster.others(node)[0]
        with Commands(api(other), acknowledged, other) as commands:
            node.down("--keep-pods")
            del node.environ["PYTHONPATH"]
            node.up("--one-process")
            cluster.until_whole()
            commands.carry_on()
    assert cluster.until_whole()["services"]["registry"]["version"] == VERSION

    # One node cannot change its server alone, and its replacement takes the others'.
    last = cluster.nodes[-1]
    last.down("--keep-pods")
    (last.home / "nats-version").write_text(new)
    assert f"node-1 runs {OLD}" in last.run("up", "--detach", check=False).stderr
    assert servers(cluster) == [[OLD]] * 3
    shutil.rmtree(last.home)
    cluster.start(last)
    cluster.until_whole()

    for node in cluster.nodes:
        node.down("--keep-pods")
        (node.home / "nats-version").write_text(new)
    cluster.start_all()
    assert servers(cluster) == [[OLD, new]] * 3
    with Commands(api(last), acknowledged, last) as commands:
        commands.carry_on()
    cluster.until_whole()

    # With the cluster down, each node answers from its own copy of the log.
    for node in cluster.nodes:
        node.down()
    for node in cluster.nodes:
        verified = node.json("verify")
        assert verified["mismatches"] == []
        assert acknowledged <= notes(node, "--at", verified["commits"])
