"""Sidecars, projected files and the life of probes, under either driver."""

import asyncio

from msgspec.structs import replace

from tests.services.agent.bench import FOREVER, cancel, fetch, quick, shell
from tests.services.agent.test_contract import DATA, kit  # noqa: F401
from tests.support.waiting import eventually
from tidelog.services.agent.config_sources import ConfigSources
from tidelog.services.agent.pod_runner import PodRunner
from tidelog.services.agent.process.driver import ProcessDriver
from tidelog.services.agent.service import stop_all_pods
from tidelog.services.agent.store import PodStore
from tidelog.shared.model.compute.pod import Attachment, Stop
from tidelog.shared.model.events.agent import ContainerStarted

# ruff: noqa: F811


def sidecar(container, name):
    return container | {"name": name, "restartPolicy": "Always"}


def noting(kit, name, pause):
    """It notes its start and its end, each after a pause in which another could overtake it."""
    script = (
        f"trap 'sleep {pause}; echo -{name} >> data/order; rm data/{name}; exit 1' TERM; "
        f"sleep {pause}; echo +{name} >> data/order; touch data/{name}; "
        "while :; do sleep 1 & wait; done"
    )
    probe = quick(exec={"command": ["test", "-e", f"data/{name}"]}, failureThreshold=60)
    return kit.shell(script, startupProbe=probe)


def on_host(folder):
    return [{"name": "data", "hostPath": {"path": str(folder), "type": "DirectoryOrCreate"}}]


async def test_sidecars_start_in_order_and_stop_in_reverse_once_the_work_is_done(
    bench, kit, tmp_path
):
    pod = await bench.run(
        kit.shell("echo work >> data/order"),
        initContainers=[
            sidecar(noting(kit, "a", 0.1), "a"),
            kit.shell("echo init >> data/order", name="init"),
            sidecar(noting(kit, "b", 0.4), "b"),
        ],
        volumes=on_host(tmp_path / "data"),
        restartPolicy="Never",
        terminationGracePeriodSeconds=30,
    )
    pod = await bench.until(pod, lambda p: p.finished)
    assert pod.status.phase == "Succeeded"
    assert (tmp_path / "data/order").read_text().split() == ["+a", "init", "+b", "work", "-b", "-a"]
    assert not any(status.running for status in pod.status.containers.values())


async def test_a_sidecar_outlasts_the_app_at_down_and_at_deletion(bench, kit, tmp_path):
    pod = await bench.run(
        noting(kit, "app", 0.3),
        initContainers=[sidecar(noting(kit, "proxy", 0), "proxy")],
        volumes=on_host(tmp_path / "data"),
        terminationGracePeriodSeconds=30,
    )
    before = await bench.ready(pod)
    await bench.stop_agent()
    await stop_all_pods(bench.config)
    await bench.start_agent()
    await bench.until(pod, lambda p: p.ready and p.started != before.started)
    await bench.delete(pod)
    await bench.gone(pod)
    assert (tmp_path / "data/order").read_text().split() == ["+proxy", "+app", "-app", "-proxy"] * 2


async def test_a_sidecar_serves_counts_for_readiness_and_is_always_restarted(bench, kit):
    probe = quick(httpGet={"port": 8000, "path": "/data/ok"})
    once = "test -e data/crashed || { touch data/crashed; exit 1; }"
    proxy = sidecar(kit.server(once, readinessProbe=probe), "proxy")
    pod = await bench.run(
        kit.shell(FOREVER), initContainers=[proxy], volumes=DATA, restartPolicy="Never"
    )
    await bench.until(pod, lambda p: p.started and p.status.unready.endswith("gave 404"))
    await bench.output(pod, "echo yes > data/ok")
    pod = await bench.ready(pod, restarts=1)
    assert await fetch(pod.address_of(8000), "/data/ok") == "yes\n"


async def test_a_failed_init_container_stops_the_sidecars_before_it(bench, kit):
    init = [sidecar(kit.bare(FOREVER), "proxy"), kit.bare("exit 1", name="init")]
    pod = await bench.run(kit.bare(FOREVER), initContainers=init, restartPolicy="Never")
    pod = await bench.until(pod, lambda p: p.status.phase == "Failed")
    assert {n: s.running for n, s in pod.status.containers.items()} == {"proxy": 0, "init": 0}


async def test_a_new_agent_does_not_repeat_a_startup_probe_that_passed(bench, kit):
    container = kit.shell(
        FOREVER,
        startupProbe=quick(exec={"command": ["mkdir", "data/only-once"]}),
        readinessProbe=quick(exec={"command": ["test", "-e", "data/ok"]}),
    )
    pod = await bench.until(await bench.run(container, volumes=DATA), lambda p: p.status.unready)
    await bench.stop_agent()
    await bench.start_agent()
    await bench.output(pod, "touch data/ok")
    await bench.ready(pod)
    assert len(await bench.events(pod, ContainerStarted)) == 1


async def test_a_probes_own_grace_period_replaces_the_pods(bench, kit):
    probe = quick(exec={"command": ["test", "!", "-e", "data/x"]}, terminationGracePeriodSeconds=1)
    deaf = kit.shell(
        f"test -e data/x && rm data/x && {{ {FOREVER}; }}; trap '' TERM; touch data/x; sleep 600",
        livenessProbe=probe,
    )
    pod = await bench.run(deaf, volumes=DATA, terminationGracePeriodSeconds=600)
    await bench.until(pod, lambda p: p.restarts == 1)


async def test_a_pod_reads_about_itself_in_variables_and_projected_files(bench, kit):
    await bench.config_map("settings", {"colour": "blue"})
    await bench.secret("keys", {"key": b"sesame"})
    memory = {"resource": "limits.memory", "containerName": "app", "divisor": "1Mi"}
    sources = [
        {"configMap": {"name": "settings"}},
        {"configMap": {"name": "absent", "optional": True}},
        {"secret": {"name": "keys", "items": [{"key": "key", "path": "deep/key"}]}},
        {"downwardAPI": {"items": [{"path": "memory", "resourceFieldRef": memory}]}},
    ]
    notes = {"path": "notes", "fieldRef": {"fieldPath": "metadata.annotations"}}
    amounts = {"A": ("requests.cpu", "1m"), "B": ("requests.cpu", "1"), "C": ("limits.cpu", "1")}
    container = kit.shell(
        FOREVER,
        mounts=("all", "me"),
        resources={"limits": {"memory": "100M"}, "requests": {"cpu": "50m"}},
        env=[
            {"name": name, "valueFrom": {"resourceFieldRef": {"resource": what, "divisor": unit}}}
            for name, (what, unit) in amounts.items()
        ],
    )
    volumes = [
        {"name": "all", "projected": {"sources": sources}},
        {"name": "me", "downwardAPI": {"items": [notes]}},
    ]
    pod = await bench.run(container, volumes=volumes, annotations={"b": 'say "hi"\n', "a": "1"})
    await bench.ready(pod)
    seen = await bench.output(pod, "echo $A $B $C; cd all; cat colour deep/key memory")
    assert seen == f"50 1 {bench.world.host('here').spec.cpus:.0f}\nbluesesame96"
    assert await bench.output(pod, "cat me/notes") == 'a="1"\nb="say \\"hi\\"\\n"'


async def test_liveness_does_not_restart_a_pod_that_is_draining(bench, tmp_path):
    failures = tmp_path / "failures"
    check = f"! test -e {failures} || ! echo >> {failures}"
    probe = quick(exec={"command": ["sh", "-c", check]})
    pod = await bench.ready(await bench.run(shell(FOREVER, livenessProbe=probe)))
    await bench.stop_agent()
    store, sources = (
        PodStore(bench.config.directory),
        ConfigSources(bench.world, bench.backend.vault),
    )
    runner = PodRunner(
        store.directory_for(pod), ProcessDriver(store, "127.0.0.1"), sources, lambda: None
    )
    runner.update(replace(pod, stop=Stop(0, 1), attachments=(Attachment("here", pod.ref),)))
    failures.touch()
    running = asyncio.create_task(runner.run())
    await eventually(lambda: failures.stat().st_size >= 2)
    await cancel(running)
    assert runner.status().containers["app"].last_exit is None
