"""What a pod can count on, whichever driver runs it."""

import asyncio
import json
import os
import time
from datetime import datetime

import pytest

from tests.services.agent.bench import FOREVER, SERVE, fetch, is_alive, pod_spec, quick, shell
from tests.support.docker import made_by, require_image
from tests.support.documents import WEB, replica_set
from tests.support.waiting import eventually
from tidelog.services.agent.service import stop_all_pods
from tidelog.shared.backend import subjects
from tidelog.shared.messages.pod_access import Declined, ReadExec, ReadLogs, StartExec, WriteExec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.compute.pod_template import PodMetadata, PodTemplate
from tidelog.shared.model.events.agent import ContainerExited, ContainerStarted, PodReady

DATA = [{"name": "data", "emptyDir": {}}]
PLANTED = "pl4nted-s3cret"


class Kit:
    """Containers that do the same under either driver. Mounts are under the working directory."""

    def __init__(self, image):
        self.image = image
        self.base = {"image": image, "workingDir": "/pod"} if image else {}

    def shell(self, script, mounts=("data",), **fields):
        mounted = [self.mount(name, name) for name in mounts]
        return shell(script, **{**self.base, "volumeMounts": mounted, **fields})

    def bare(self, script, **fields):
        return self.shell(script, mounts=(), **fields)

    def mount(self, name, path, **fields):
        return {"name": name, "mountPath": f"/pod/{path}" if self.image else path, **fields}

    def server(self, before="", port=8000, **fields):
        """It serves its working directory."""
        serve = f"trap exit TERM; httpd -f -p {port} & wait" if self.image else SERVE
        return self.shell(f"{before}\n{serve}", ports=[{"containerPort": port}], **fields)


@pytest.fixture(
    params=["process", pytest.param("docker", marks=[pytest.mark.docker, pytest.mark.long])]
)
def kit(request):
    return Kit(require_image() if request.param == "docker" else None)


def identity(pod):
    status = pod.status.containers["app"]
    return status.pid or status.container_id


# This one runs on Docker in `make test` too.
@pytest.mark.parametrize(
    "kit", ["process", pytest.param("docker", marks=pytest.mark.docker)], indirect=True
)
async def test_a_ready_pod_answers_and_leaves_only_its_logs_behind(bench, kit):
    server = kit.server("echo hello > data/page; echo born; sleep 0.5")
    pod = await bench.ready(await bench.run(server, volumes=DATA))
    assert await fetch(pod.status.address, "/data/page") == "hello\n"
    assert pod.status.address == f"127.0.0.1:{pod.status.ports[8000]}"

    await bench.delete(pod)
    await bench.gone(pod)
    assert "born" in await bench.logs(pod)
    assert not list(bench.config.directory.rglob("page"))
    assert made_by(bench.config.directory) == made_by(bench.config.directory, "volume") == []


async def test_containers_share_volumes_and_an_address_that_outlasts_a_restart(bench, kit):
    pod = await bench.run(
        kit.shell("echo run >> data/runs; until rm data/die; do sleep 0.1; done 2>&-; exit 3"),
        kit.server(name="web"),
        initContainers=[kit.shell(f"echo {n} >> data/runs", name=n) for n in ("one", "two")],
        volumes=DATA,
    )
    before = await bench.ready(pod)
    await bench.output(pod, "touch data/die", container="web")
    after = await bench.ready(pod, restarts=1)

    async def served():
        return await fetch(before.status.address, "/data/runs") == "one\ntwo\nrun\nrun\n"

    await eventually(served)
    assert after.status.address == before.status.address
    assert after.status.containers["web"] == before.status.containers["web"]
    assert after.status.containers["app"].last_exit.code == 3


async def test_a_crash_loop_backs_off_and_keeps_the_previous_log(bench, kit):
    script = "echo x >> data/n; echo try $(wc -l < data/n); echo oops >&2; exit 7"
    pod = await bench.run(kit.shell(script), volumes=DATA)
    status = await bench.waiting(pod, "CrashLoopBackOff")
    assert status.waiting.message == "it exited with status 7; the next try is after 10s"
    assert status.restarts == 1
    assert sorted((await bench.logs(pod)).splitlines()) == ["oops", "try 2"]
    assert "try 1" in await bench.logs(pod, previous=True)


@pytest.mark.parametrize(
    ("policy", "script", "phase", "restarts"),
    [
        ("Never", "exit 1", "Failed", 0),
        ("OnFailure", "test -e data/x || { touch data/x; exit 1; }", "Succeeded", 1),
    ],
)
async def test_a_restart_policy_lets_a_pod_finish(bench, kit, policy, script, phase, restarts):
    pod = await bench.run(kit.shell(script), volumes=DATA, restartPolicy=policy)
    pod = await bench.until(pod, lambda p: p.finished)
    assert (pod.status.phase, pod.restarts) == (phase, restarts)
    await eventually(lambda: not made_by(bench.config.directory))


async def test_a_failed_init_container_holds_back_the_others(bench, kit):
    init = [kit.bare("exit 1", name="init")]
    pod = await bench.run(kit.bare(FOREVER), initContainers=init, restartPolicy="Never")
    pod = await bench.until(pod, lambda p: p.status.phase == "Failed")
    assert list(pod.status.containers) == ["init"]


async def test_a_pod_waits_for_its_configuration_and_then_gets_it(bench, kit):
    container = kit.shell(
        FOREVER,
        volumeMounts=[
            kit.mount("settings", "etc"),
            kit.mount("keys", "key.txt", subPath="deep/key"),
        ],
        envFrom=[{"prefix": "X_", "configMapRef": {"name": "settings"}}],
        env=[
            {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}},
            {"name": "ME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "BOTH", "value": "$(ME)/$(X_colour)"},
        ],
    )
    items = [{"key": "key", "path": "deep/key"}]
    volumes = [
        {"name": "settings", "configMap": {"name": "settings"}},
        {"name": "keys", "secret": {"secretName": "keys", "items": items}},
    ]
    await bench.config_map("settings", {"colour": "blue"})
    pod = await bench.run(container, volumes=volumes)
    status = await bench.waiting(pod, "CreateContainerConfigError")
    assert status.waiting.message.startswith("Secret/keys does not exist")

    await bench.secret("keys", {"key": b"sesame"})
    await bench.ready(pod)
    seen = await bench.output(pod, "echo $KEY $BOTH $(cat etc/colour) $(cat key.txt)")
    assert seen == "sesame pod/blue blue sesame"


async def test_a_host_path_keeps_its_data(bench, kit, tmp_path):
    volumes = [
        {"name": "data", "hostPath": {"path": f"{tmp_path}/new", "type": "DirectoryOrCreate"}},
        {"name": "file", "hostPath": {"path": f"{tmp_path}/file", "type": "FileOrCreate"}},
    ]
    container = kit.shell("echo kept | tee data/a > file", mounts=("data", "file"))
    pod = await bench.run(container, volumes=volumes, restartPolicy="Never")
    await bench.until(pod, lambda p: p.status.phase == "Succeeded")
    await bench.delete(pod)
    await bench.gone(pod)
    assert (tmp_path / "new/a").read_text() == (tmp_path / "file").read_text() == "kept\n"


async def test_a_secret_reaches_no_record_even_through_a_command_or_a_probe(bench, kit):
    await bench.secret("keys", {"key": PLANTED.encode() + b'"\n'})
    env = [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}}]
    probe = quick(exec={"command": ["sh", "-c", 'echo "$KEY"; exit 1']})
    probed = await bench.run(kit.bare(FOREVER, env=env, readinessProbe=probe))
    broken = await bench.run({**kit.base, "command": ["no-$(KEY)"], "env": env}, name="broken")

    status = await bench.waiting(broken, "CrashLoopBackOff")
    assert status.last_exit.reason == "StartError"
    assert status.last_exit.message.startswith("no-$(KEY): ")
    probed = await bench.until(probed, lambda p: p.status.unready)
    assert probed.status.unready == "its readiness probe failed: sh exited with status 1"
    assert await bench.events(broken, PodReady) == []
    files = [path.read_bytes() for path in bench.config.directory.rglob("*") if path.is_file()]
    assert not any(PLANTED.encode() in data for data in (*await bench.records(), *files))


@pytest.mark.parametrize(
    ("probe", "problem"),
    [
        ({"httpGet": {"port": 8000, "path": "/data/ok"}}, "GET /data/ok gave 404"),
        ({"exec": {"command": ["sh", "-c", "test -e data/ok || ! echo no"]}}, "status 1: no"),
    ],
    ids=["http", "exec"],
)
async def test_readiness_follows_its_probe(bench, kit, probe, problem):
    pod = await bench.run(kit.server(readinessProbe=quick(**probe)), volumes=DATA)
    pod = await bench.until(pod, lambda p: p.status.unready.endswith(problem))
    assert not pod.status.was_ready
    await bench.output(pod, "touch data/ok")
    await bench.ready(pod)
    await bench.output(pod, "rm data/ok")
    assert (await bench.until(pod, lambda p: not p.ready)).restarts == 0


async def test_an_exec_probe_that_cannot_start_counts_neither_way(bench, kit):
    probe = quick(exec={"command": ["no-such-program"]})
    later = quick(exec={"command": ["true"]}, initialDelaySeconds=2)
    container = kit.bare(FOREVER, livenessProbe=probe, readinessProbe=later)
    alive = await bench.run(container, name="alive")
    starting = await bench.run(kit.bare(FOREVER, startupProbe=probe))
    words = "its probe has no result: no-such-program: "
    await bench.until(starting, lambda p: p.status.unready.startswith(words))
    await bench.ready(alive)
    assert await bench.events(starting, ContainerExited | PodReady) == []
    assert [event for event in await bench.events(alive) if event.is_warning] == []


async def test_an_exec_probe_that_times_out_fails(bench, kit):
    probe = quick(exec={"command": ["sleep", "30"]}, timeoutSeconds=1)
    pod = await bench.run(kit.bare(FOREVER, readinessProbe=probe))
    await bench.until(pod, lambda p: p.status.unready.endswith("failed: no answer within 1s"))


@pytest.mark.parametrize("handler", ["httpGet", "tcpSocket"])
async def test_a_probe_with_a_host_goes_there_and_not_to_the_pod(bench, kit, handler):
    async def answer(reader, writer):
        if await reader.read(4096):
            writer.write(b"HTTP/1.1 204 X\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        probe = quick(**{handler: {"host": "127.0.0.1", "port": port}})
        pod = await bench.ready(await bench.run(kit.bare(FOREVER, readinessProbe=probe)))
        assert port not in pod.status.ports
    await bench.until(pod, lambda p: p.status.unready.endswith(f"port {port} of 127.0.0.1"))


async def test_a_tcp_probe_passes_only_once_the_container_itself_listens(bench, kit):
    late = "until test -e data/go; do sleep 0.1; done"
    server = kit.server(late, readinessProbe=quick(tcpSocket={"port": 8000}))
    pod = await bench.run(server, volumes=DATA)
    pod = await bench.until(pod, lambda p: p.status.unready.endswith("listens on port 8000"))
    assert not pod.status.was_ready
    await bench.output(pod, "touch data/go")
    await bench.ready(pod)


async def test_liveness_waits_for_startup_and_then_restarts_the_container(bench, kit):
    container = kit.shell(
        f"rm -f data/up; {FOREVER}",
        startupProbe=quick(
            exec={"command": ["sh", "-c", "echo >> data/tries; test -e data/up"]},
            failureThreshold=100,
        ),
        livenessProbe=quick(exec={"command": ["false"]}),
    )
    pod = await bench.until(await bench.run(container, volumes=DATA), lambda p: p.started)
    await bench.output(pod, "until [ $(cat data/tries | wc -l) -ge 2 ]; do sleep 0.1; done")
    assert await bench.events(pod, ContainerExited | PodReady) == []

    await bench.output(pod, "touch data/up")
    pod = await bench.until(pod, lambda p: p.restarts == 1)
    message = pod.status.containers["app"].last_exit.message
    assert message == "its liveness probe failed: false exited with status 1"


async def test_a_stop_is_pre_stop_then_term_then_kill(bench, kit):
    container = kit.shell(
        "trap 'echo TERM after $(cat data/hook)' TERM; echo up; while :; do sleep 1 & wait; done",
        lifecycle={"preStop": {"exec": {"command": ["sh", "-c", "echo preStop > data/hook"]}}},
    )
    pod = await bench.ready(await bench.run(container, volumes=DATA))
    await bench.logged(pod, "up")
    await bench.delete(pod, grace=600)
    await bench.logged(pod, "TERM after preStop")
    await bench.delete(pod, grace=1)
    await bench.gone(pod)
    [exited] = await bench.events(pod, ContainerExited)
    assert exited.exit.message == "its grace period was over"
    assert await bench.logs(pod) == "up\nTERM after preStop\n"


async def test_a_new_agent_adopts_a_pod_and_stops_one_that_was_deleted_meanwhile(bench, kit):
    probe = quick(exec={"command": ["sh", "-c", "echo >> data/probed"]})
    kept = await bench.ready(await bench.run(kit.server(readinessProbe=probe), volumes=DATA))
    other = await bench.ready(await bench.run(kit.bare(FOREVER), name="other"))
    await bench.stop_agent()
    await bench.delete(other, force=True)
    await bench.gone(other)

    await bench.start_agent()
    await bench.output(kept, "rm data/probed; until test -e data/probed; do sleep 0.1; done")
    assert bench.find("Pod", "pod").status == kept.status

    async def ended():
        return (await bench.ask(ReadLogs(other.uid, "app"))).ended

    await eventually(ended)


async def test_a_host_that_was_lost_removes_what_was_replaced_when_it_returns(bench, kit):
    runs = PodTemplate(pod_spec(kit.server(), volumes=DATA), PodMetadata(WEB))
    await bench.apply("ReplicaSet", "web", replica_set(1, runs=runs).spec)
    [old] = await eventually(lambda: bench.world.all(Pod))
    old = await bench.ready(old)
    await bench.lose_host()
    await bench.gone(old)
    assert await fetch(old.status.address)
    left = {kind: set(made_by(bench.config.directory, kind)) for kind in ("container", "volume")}
    assert all(left.values()) == bool(kit.image)

    await bench.start_agent()
    [new] = await eventually(lambda: bench.world.all(Pod))
    await bench.ready(new)

    def nothing_is_left():
        assert not any(left[kind] & {*made_by(bench.config.directory, kind)} for kind in left)
        return kit.image or not is_alive(old.status.containers["app"].pid)

    await eventually(nothing_is_left)


async def test_after_down_a_pod_comes_back_without_having_crashed(bench, kit):
    pod = await bench.ready(await bench.run(kit.server("echo run >> data/runs"), volumes=DATA))
    once = await bench.ready(await bench.run(kit.bare(FOREVER), name="once", restartPolicy="Never"))
    for runs in (2, 3):
        await bench.stop_agent()
        await stop_all_pods(bench.config)
        assert made_by(bench.config.directory) == []
        with pytest.raises(OSError, match="onnect"):
            await fetch(pod.status.address)

        await bench.start_agent()
        pod = await bench.until(pod, lambda p, old=pod: p.ready and identity(p) != identity(old))
        assert await fetch(pod.status.address, "/data/runs") == "run\n" * runs
    assert pod.restarts == 0
    assert not any(event.is_warning for event in await bench.events(pod))
    once = await bench.until(once, lambda p: p.status.phase == "Failed")
    assert once.status.containers["app"].last_exit.reason == "Lost"
    assert len(await bench.events(once, ContainerStarted)) == 1


async def test_logs_can_be_tailed_and_followed_to_their_end(bench, kit):
    script = "seq 5; until test -e data/go; do sleep 0.1; done; echo last"
    pod = await bench.ready(await bench.run(kit.shell(script), volumes=DATA, restartPolicy="Never"))
    await bench.logged(pod, "5")
    assert await bench.logs(pod, tail=9) == "1\n2\n3\n4\n5\n"
    assert await bench.logs(pod, tail=0) == ""
    reply = await bench.ask(ReadLogs(pod.uid, "app", tail=2))
    followed = reply.data
    await bench.execute(pod, "touch", "data/go")
    while not reply.ended:
        reply = await bench.ask(ReadLogs(pod.uid, "app", cursor=reply.cursor, wait=5))
        followed += reply.data
    assert followed == b"4\n5\nlast\n"
    for wrong in ({"previous": True}, {"cursor": "../x"}):
        assert isinstance(await bench.ask(ReadLogs(pod.uid, "app", **wrong)), Declined)


async def test_each_line_has_the_time_when_it_was_written(bench, kit):
    script = "echo early; until test -e data/go; do sleep 0.1; done; echo late"
    began = time.time()
    pod = await bench.ready(await bench.run(kit.shell(script), volumes=DATA, restartPolicy="Never"))
    await bench.logged(pod, "early")
    between = time.time()
    await bench.execute(pod, "touch", "data/go")
    await bench.logged(pod, "late")
    first, early, second, late = (await bench.logs(pod, timestamps=True)).split()
    times = [datetime.fromisoformat(each).timestamp() for each in (first, second)]
    assert (early, late) == ("early", "late")
    assert began < times[0] < between < times[1] < time.time()
    assert await bench.logs(pod, since=between) == "late\n"
    assert await bench.logs(pod, since=time.time()) == ""


async def test_a_log_is_bounded_and_keeps_its_newest_lines(bench, kit):
    script = f"yes {'x' * 999} | head -n 12000; echo newest"
    pod = await bench.run(kit.bare(script), restartPolicy="Never")
    await bench.until(pod, lambda p: p.finished)
    assert await bench.logs(pod, tail=1) == "newest\n"
    assert 2**20 < sum(f.stat().st_size for f in bench.config.directory.rglob("log.*")) < 5 * 2**20


async def test_exec_has_input_output_a_status_and_a_terminal(bench, kit):
    pod = await bench.ready(await bench.run(kit.bare(FOREVER)))
    script = "wc -c | tr -d ' '; echo warning >&2; exit 4"
    done = await bench.execute(pod, "sh", "-c", script, stdin=b"x" * 200_000)
    assert done == ("200000\n", "warning\n", 4)

    script = "read word; echo $word $(stty size) > /dev/tty"
    shown, _, code = await bench.execute(pod, "sh", "-c", script, stdin=b"hi\n", tty=(90, 20))
    assert (shown.splitlines()[-1], code) == ("hi 20 90", 0)

    started = await bench.ask(StartExec(pod.uid, "app", ("cat",), stdin=True))
    await bench.ask(WriteExec(started.session, kill=True))
    await eventually(lambda: _is_declined(bench, ReadExec(started.session)))
    assert await _is_declined(bench, StartExec(pod.uid, "other", ("true",)))


async def _is_declined(bench, request):
    return isinstance(await bench.ask(request), Declined)


async def test_a_pod_and_each_of_its_containers_is_measured_with_its_children(bench, kit):
    samples = []

    async def collect(data):
        samples.extend(json.loads(data))

    def values(name, **dimensions):
        wanted = name, {"pod": "pod", **dimensions}
        return [s["value"] for s in samples if (s["name"], s["dimensions"]) == wanted]

    def is_busy(**dimensions):
        cpu, memory = (max(values(name, **dimensions), default=0) for name in ("cpu", "memory"))
        return cpu > 0.05 and memory > 10_000

    busy = kit.bare("trap exit TERM; sh -c 'while :; do :; done' & wait")
    async with bench.backend.bus.serve(f"{subjects.OWN_SAMPLES}.agent", collect):
        await bench.run(busy, kit.bare(FOREVER) | {"name": "idle"})
        await eventually(lambda: is_busy() and is_busy(container="app"))
        await eventually(lambda: min(values("cpu", container="idle"), default=1) < 0.05)
    assert max(values("cpu")) < 1.5


async def test_a_container_over_its_memory_limit_is_killed(bench, kit):
    hog = f"x=$(head -c 40000000 /dev/zero | tr '\\0' x); {FOREVER}"
    container = kit.bare(hog, resources={"limits": {"memory": "24Mi"}})
    pod = await bench.until(await bench.run(container, restartPolicy="Never"), lambda p: p.finished)
    assert pod.status.containers["app"].last_exit.reason == "OOMKilled"


async def test_run_as_non_root_keeps_root_from_running(bench, kit):
    pod = await bench.run(kit.bare(FOREVER), securityContext={"runAsNonRoot": True})
    if kit.image or os.geteuid() == 0:
        status = await bench.waiting(pod, "CreateContainerConfigError")
        assert status.waiting.message.startswith("runAsNonRoot is set")
    else:
        await bench.ready(pod)
