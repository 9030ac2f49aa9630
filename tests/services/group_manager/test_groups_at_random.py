"""Whatever is done to groups and hosts, in whatever order, they come to rest where they should."""

import random

import pytest
from msgspec.structs import replace

from tests.support.documents import (
    auto_scaling_group,
    launch_configuration,
    pod,
    replica_set,
    template,
)
from tidelog.services.group_manager.rules import RULES
from tidelog.services.replay.virtual.harness import ROOMY_HOST
from tidelog.shared.model.events.groups import PodUnplaced
from tidelog.shared.model.log.inputs import (
    Apply,
    Cordon,
    Delete,
    Label,
    Protect,
    Reconcile,
    SetHealth,
)
from tidelog.shared.model.workloads.group import Group

HOSTS = {"a": "east", "b": "east", "c": "west"}
SUSPENSIONS = [(), (), ("Launch",), ("Terminate",), ("AZRebalance",), ("ReplaceUnhealthy",)]


def stir(scene, dice, silent):
    """One thing that a user or a fault might do. It may well be refused."""
    needs = {"requests": dice.choice([{}, {"cpu": "1"}]), "host_path": dice.random() < 0.2}
    size, host = dice.randint(0, 6), dice.choice(list(HOSTS))
    zones = tuple(dice.sample(["east", "west", "nowhere"], dice.randint(0, 3)))
    group = auto_scaling_group(size, 0, 9, zones=zones, suspended=dice.choice(SUSPENSIONS))
    commands = [
        (Apply, (replica_set(size, dice.choice(["web", "rival"]), template(**needs)),)),
        (Apply, (launch_configuration(**needs), group)),
        (Apply, (pod(f"bare-{size}", **needs),)),
        (
            Cordon,
            scene.get(f"host/{host}").ref,
            dice.choice(["cordon", "drain", *["uncordon"] * 2]),
        ),
    ]
    if scene.pods:
        chosen = dice.choice(scene.pods)
        commands += [
            (Delete, (chosen.ref,)),
            (Label, chosen.ref, {"app": dice.choice(["web", "other"])}),
            (Protect, chosen.ref, True),
            (SetHealth, chosen.ref, False),
        ]
    if (roll := dice.random()) < 0.1:
        (scene.start if host in silent else scene.kill)(f"agent.{host}")
        silent ^= {host}
    elif roll < 0.2 and (groups := scene.world.all(Group)):
        scene.command(Delete, (dice.choice(groups).ref,), orphan=roll < 0.15, force=True)
    elif roll < 0.3 and (ready := [pod for pod in scene.pods if pod.ready]):
        scene.kill_pod(dice.choice(ready))
    else:
        scene.command(*dice.choice(commands))


@pytest.mark.parametrize("seed", range(4))
def test_groups_come_to_rest_and_no_wake_up_is_missed(hostless, seed):
    scene, dice, silent = hostless, random.Random(seed), set()
    for name, zone in HOSTS.items():
        scene.add_host(name, replace(ROOMY_HOST, cpus=3, zone=zone))
    for _ in range(40):
        stir(scene, dice, silent)
        scene.run_for(dice.choice([0.01, 0.01, 0.3, 2, 12]))
        for uid in scene.world.resources:
            overdue = RULES.decide(scene.world, Reconcile(uid), scene.now - 0.005).events
            # Why a pod waits may be out of date, as long as it has to wait all the same.
            assert all(isinstance(event, PodUnplaced) for event in overdue)
    for name in silent:
        scene.start(f"agent.{name}")
    scene.run_for(40)

    position = scene.world.position
    scene.run_for(20)
    assert scene.world.position == position
    for group in scene.world.all(Group):
        active = sum(pod.active for pod in scene.world.pods_of(group))
        assert active == group.size.desired or group.blocked or group.spec.suspended
    running = {uid for host in scene.hosts.values() for uid in host.pods}
    assert running == {pod.uid for pod in scene.all("pods") if pod.host}
