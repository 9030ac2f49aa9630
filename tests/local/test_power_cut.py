"""Any file in a home may come back empty, cut or zeroed. It is rebuilt, or named."""

import os
import shutil
import signal

import pytest

from tests.support.tidelog import Tidelog, is_alive, kept_up
from tests.support.waiting import wait_for
from tidelog.local.home import log_position
from tidelog.local.home.folder import NATS, SUPERVISOR, Home
from tidelog.local.home.ports import pick_port
from tidelog.shared.backend.jetstream import LOG_STREAM
from tidelog.shared.model.log.commit import LOST

pytestmark = pytest.mark.long

DAMAGE = {
    "empty": lambda _: b"",
    "cut": lambda data: data[: max(len(data) - 100, len(data) // 2)],
    "zeroed": lambda data: bytes(len(data)),
}
LOG_BLOCK = f"nats/jetstream/TIDELOG/streams/{LOG_STREAM}/msgs/1.blk"
NAMED = {"home.json": "home.json", "authority.pem": "authority.pem", LOG_BLOCK: "set-aside"}
"""The files that cannot be rebuilt, and what the error must mention. Any other is rebuilt."""


def damage(file, how):
    file.write_bytes(DAMAGE[how](file.read_bytes()))


@pytest.fixture(scope="module")
def used_home(nats_program, tmp_path_factory):
    """A stopped home that has a join port, a Secret, samples and a record of a restart."""
    flags = ("--one-process", "--address", "127.0.0.2", "--join-port", pick_port())
    with kept_up(tmp_path_factory.mktemp("home"), *flags) as tidelog:
        home = Home.open(tidelog.home)
        os.kill(home.pid(NATS), signal.SIGKILL)
        wait_for(tidelog.pids)
        tidelog.run("create", "secret", "generic", "words", "--from-literal", "word=sesame")
        tidelog.run("create", "configmap", "kept", "--from-literal", "a=b")
        for value in range(3):
            tidelog.run("publish", "Depth", value)
        restarts = (home.run_directory / "restarts.json").read_bytes()
    (home.run_directory / "restarts.json").write_bytes(restarts)
    return tidelog


@pytest.fixture
def copy(used_home, tmp_path):
    tidelog = Tidelog(tmp_path / "home")
    shutil.copytree(used_home.home, tidelog.home, ignore=shutil.ignore_patterns("*.sock"))
    yield tidelog
    tidelog.down()


def own_files(home):
    """The agent's and the router's files have their own tests."""
    names = (str(file.relative_to(home)) for file in home.rglob("*") if file.is_file())
    return {name for name in names if not name.startswith(("agent/", "router/"))}


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("which", ["*", "*.blk", "*/meta.*", "*/index.db"])
def test_every_file_that_can_be_rebuilt_is(copy, which, how):
    names = own_files(copy.home)
    assert names > {*NAMED, "server.pem", "log-position", "run/restarts.json", "nats/nats.conf"}
    files = [copy.home / name for name in names - NAMED.keys() if (copy.home / name).match(which)]
    assert files
    for file in files:
        damage(file, how)
    copy.up("--one-process")
    copy.run("get", "configmap", "kept")
    copy.run("create", "secret", "generic", "more", "--from-literal", "word=sesame")
    copy.run("backup", copy.home.parent / "backup")
    copy.run("publish", "After", 1)
    wait_for(lambda: copy.json("describe", "metric", "After")["datapoints"])
    copy.run("verify")
    copy.run("status")


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("name", NAMED)
def test_a_file_that_cannot_be_rebuilt_is_named(copy, name, how):
    damage(copy.home / name, how)
    done = copy.run("up", "--detach", "--one-process", check=False)
    assert done.returncode == 1
    assert NAMED[name] in done.stderr
    assert "Traceback" not in done.stderr
    if name == LOG_BLOCK:
        copy.run("set-aside", "--all")
        wait_for(copy.pids)
        copy.run("create", "configmap", "later", "--from-literal", "a=b")


@pytest.mark.parametrize("how", ["missing", "zeroed"])
def test_down_stops_everything_without_home_json(stopped_tidelog, start_pods, how):
    tidelog, file = stopped_tidelog, stopped_tidelog.home / "home.json"
    tidelog.up("--one-process")
    running, whole = {*start_pods(tidelog), *tidelog.pids().values()}, file.read_bytes()
    file.unlink() if how == "missing" else damage(file, how)
    try:
        assert "home.json" in tidelog.run("up", "--detach", check=False).stderr
        assert "home.json" in tidelog.down().stderr
        wait_for(lambda: not any(map(is_alive, running)))
    finally:
        file.write_bytes(whole)


def cut_before(home, text):
    """Cut the log in the first commit that has this text."""
    block = home.path / LOG_BLOCK
    os.truncate(block, block.read_bytes().index(text))


@pytest.mark.parametrize("stop", ["clean stop", "NATS alone is killed", "all is killed"])
def test_no_pod_is_stopped_for_lost_commits_until_a_user_agrees(
    stopped_tidelog, start_pods, stop, tmp_path
):
    tidelog = stopped_tidelog
    tidelog.up()
    tidelog.run("create", "configmap", "kept", "--from-literal", "a=b")
    pods, home, parts = start_pods(tidelog), Home.open(tidelog.home), tidelog.pids()
    end = tidelog.json("status")["log"]["position"]
    wait_for(lambda: log_position.read(home.position_file(home.nats_url)) == end)

    if stop == "NATS alone is killed":
        os.kill(parts[NATS], signal.SIGSTOP)
        cut_before(home, b"sleepers")
        os.kill(parts[NATS], signal.SIGKILL)
    else:
        if stop == "all is killed":
            for pid in (parts.pop(SUPERVISOR), *parts.values()):
                os.kill(pid, signal.SIGKILL)
        tidelog.down("--keep-pods")
        cut_before(home, b"sleepers")
        assert "Damaged" in tidelog.run("verify", check=False).stdout
        assert "commits are gone" in tidelog.run("backup", tmp_path / "backup").stderr
        assert "set-aside" in tidelog.run("up", "--detach", check=False).stderr

    def halted():
        services = tidelog.json("status", check=False)["services"].values()
        return all("halted" in service["details"] for service in services)

    wait_for(halted)
    last = tidelog.json("set-aside")["unreadable"][-1]
    assert last["problem"].startswith(f"{LOST}: it had reached #{end},")
    assert all(map(is_alive, pods))

    tidelog.run("set-aside", "--all")
    wait_for(lambda: not any(map(is_alive, pods)))
    wait_for(tidelog.pids)
    tidelog.run("get", "configmap", "kept")
    tidelog.down()
    tidelog.up()
