"""Claims and lone writers on a real agent, under either driver."""

import secrets
import shutil
from pathlib import Path

import pytest

from tests.services.agent.bench import FOREVER, HOST, shell
from tests.services.agent.test_contract import kit  # noqa: F401 (a fixture)
from tests.support.docker import clean_up_after, docker, require_image
from tests.support.waiting import eventually
from tidelog.services.agent.service import stop_all_pods
from tidelog.shared.model.compute.pod import WAITING_FOR_VOLUME
from tidelog.shared.model.compute.pod_template import CLAIM
from tidelog.shared.model.events.claims import ClaimRemoved
from tidelog.shared.model.log.inputs import HeartbeatReport
from tidelog.shared.model.storage.claim import Claim, ClaimSpec

DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
NOTES_ITS_RUN = (
    "trap 'sleep 1; echo stop >>data/runs; exit' TERM; echo start >>data/runs; "
    "while :; do sleep 0.1; done"
)


@pytest.fixture
async def bench(bench):
    yield bench
    await bench.stop_agent()
    await stop_all_pods(bench.config)
    clean_up_after(bench.config.directory)
    for claim in bench.world.all(Claim):
        if claim.driver == "docker" and claim.location:
            docker("volume", "rm", "--force", claim.location)


def exists(claim):
    if claim.driver == "process":
        return Path(claim.location).exists()
    return claim.location in docker("volume", "ls", "--quiet").split()


async def remove(bench, *resources):
    for each in resources:
        await bench.delete(each)
        await bench.gone(each)


def at(path, script=FOREVER, image=None, mount=None, **fields):
    mounts = [{"name": "data", "mountPath": path, **(mount or {})}]
    return shell(script, image=image or require_image(), volumeMounts=mounts, **fields)


async def test_data_outlives_its_pod_and_a_shutdown_until_its_claim_is_deleted(bench, kit):  # noqa: F811
    await bench.apply(CLAIM, "data", ClaimSpec())
    for expected in ("x", "xx"):
        pod = await bench.ready(await bench.run(kit.shell(FOREVER), volumes=DATA))
        assert await bench.output(pod, "printf x >>data/a; cat data/a") == expected
        await bench.stop_agent()
        await stop_all_pods(bench.config)
        await bench.start_agent()
        await remove(bench, pod)
    claim = bench.find(CLAIM, "data")
    assert exists(claim)
    await remove(bench, claim)
    assert not exists(claim)


async def test_a_successor_waits_even_for_a_pod_that_the_log_has_forgotten(bench, kit):  # noqa: F811
    await bench.apply(CLAIM, "data", ClaimSpec())
    options = {"volumes": DATA, "terminationGracePeriodSeconds": 20}
    first = await bench.ready(await bench.run(kit.shell(NOTES_ITS_RUN), **options))
    await bench.lose_host()
    await remove(bench, first)
    second = await bench.run(kit.shell(NOTES_ITS_RUN), name="second", **options)
    await bench.start_agent()
    await bench._manager.submit(HeartbeatReport({}, heard=(HOST,)))  # noqa: SLF001
    await bench.ready(second)

    async def ran_in_turn():
        assert (await bench.output(second, "cat data/runs")).split() == ["start", "stop", "start"]
        return True

    await eventually(ran_in_turn)


async def test_a_waiting_pod_names_the_one_that_it_waits_for(bench, kit):  # noqa: F811
    await bench.apply(CLAIM, "data", ClaimSpec(("ReadWriteOncePod",)))
    first = await bench.ready(await bench.run(kit.shell(FOREVER), volumes=DATA))
    second = await bench.run(kit.shell(FOREVER), name="second", volumes=DATA)
    status = await bench.waiting(second, WAITING_FOR_VOLUME)
    assert status.waiting.message.startswith("Pod/pod uses the same data, and must end first")
    await remove(bench, first)
    await bench.ready(second)


async def test_data_that_has_vanished_is_not_replaced_by_nothing(bench, kit):  # noqa: F811
    await bench.apply(CLAIM, "data", ClaimSpec())
    await remove(bench, await bench.ready(await bench.run(kit.shell(FOREVER), volumes=DATA)))
    claim = bench.find(CLAIM, "data")
    if kit.image:
        docker("volume", "rm", claim.location)
    else:
        shutil.rmtree(claim.location)
    status = await bench.waiting(await bench.run(kit.shell(FOREVER), volumes=DATA), "FailedMount")
    assert f"{claim.location} is gone" in status.waiting.message
    assert not exists(claim)


@pytest.fixture
def seeding_image():
    """Its /seed belongs to the user 70, and has a file."""
    name = f"tidelog-test-seed-{secrets.token_hex(4)}"
    script = "mkdir -m 700 /seed; echo sown >/seed/a; chown -R 70:70 /seed"
    docker("run", "--name", name, require_image(), "sh", "-c", script)
    docker("commit", name, name)
    docker("rm", name)
    yield name
    docker("rmi", "--force", name)


@pytest.mark.docker
@pytest.mark.parametrize(
    ("path", "mount", "context", "expected"),
    [
        ("/seed", {}, {"runAsUser": 70}, "70:70 700 a b"),
        ("/seed", {}, {"runAsUser": 9, "fsGroup": 5}, "70:5 2770 a b"),
        ("/new", {}, {"runAsUser": 9}, "0:0 777 b"),
        ("/new", {"subPath": "in/side"}, {"runAsUser": 9, "fsGroup": 5}, "0:5 2777 b"),
    ],
)
@pytest.mark.long
async def test_a_volume_is_seeded_from_the_image_and_writable(
    seeding_image, bench, path, mount, context, expected
):
    await bench.apply(CLAIM, "data", ClaimSpec())
    container = at(path, image=seeding_image, mount=mount)
    pod = await bench.ready(await bench.run(container, volumes=DATA, securityContext=context))
    seen = await bench.output(pod, f"cd {path}; touch b; echo $(stat -c '%u:%g %a' .) *")
    assert seen == expected


@pytest.mark.docker
@pytest.mark.long
async def test_someone_elses_volume_is_used_once_they_stop_and_is_never_removed(bench):
    name, image = f"tidelog-test-{secrets.token_hex(4)}", require_image()
    script = "echo theirs >/data/a; exec sleep 600"
    theirs = docker("run", "-d", "--name", name, "-v", f"{name}:/data", image, "sh", "-c", script)
    try:
        claim = await bench.apply(CLAIM, "data", ClaimSpec(volume_name=name))
        pod = await bench.run(at("/data"), volumes=DATA)
        status = await bench.waiting(pod, "FailedMount")
        assert f"the container {name} writes to" in status.waiting.message
        docker("kill", theirs)
        await bench.ready(pod)
        assert await bench.output(pod, "cat /data/a; stat -c %a /data") == "theirs\n755"
        await remove(bench, pod, claim)
        assert [each.data_removed for each in await bench.events(claim, ClaimRemoved)] == [False]
        assert name in docker("volume", "ls", "--quiet").split()
    finally:
        docker("rm", "--force", theirs)
        clean_up_after(bench.config.directory)
        docker("volume", "rm", name)


@pytest.mark.parametrize("kind", ["readinessProbe", "startupProbe"])
async def test_a_writer_that_fails_its_first_probe_does_not_wait_a_period(bench, kit, kind):  # noqa: F811
    await bench.apply(CLAIM, "data", ClaimSpec())
    second_try_passes = ["sh", "-c", "[ -e data/tried ] || ! touch data/tried"]
    probe = {"exec": {"command": second_try_passes}, "periodSeconds": 3600, "timeoutSeconds": 30}
    await bench.ready(await bench.run(kit.shell(FOREVER, **{kind: probe}), volumes=DATA))
