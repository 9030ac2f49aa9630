"""Which hosts are lost, and which take no pods."""

from collections.abc import Iterator

from tidelog.services.group_manager.placement import Placer
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.hosts import HostCordoned, HostLost, HostReturned
from tidelog.shared.model.log.answers import Answer, Remark, Result
from tidelog.shared.model.log.inputs import Cordon, RollCall
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, subject

CAUTION = 10
"""How many times longer to wait when most hosts are silent: the fault is then likely our own."""


def call_the_roll(world: World, roll: RollCall) -> Decision:
    hosts = sorted(world.all(Host), key=lambda host: host.name)
    events: list[AnyEvent] = [
        HostReturned(resource=host.ref, cause=f"host {host.name}")
        for host in hosts
        if host.lost and host.name in roll.heard
    ]
    # With no host to move them to, pods that may well be serving are best left alone.
    if events or not roll.heard:
        return Decision(events)
    present = [host for host in hosts if not host.lost]
    silent = [host for host in present if host.name in roll.silence]
    timeout = world.settings.host_timeout * (CAUTION if 2 * len(silent) > len(present) else 1)
    return Decision(
        [
            HostLost(roll.silence[host.name], resource=host.ref, cause=f"host {host.name}")
            for host in silent
            if roll.silence[host.name] >= timeout
        ]
    )


def cordon(world: World, command: Cordon) -> Decision:
    host = subject(world, Host, command.resource)
    cordoned = command.mode != "uncordon"
    draining = command.mode == "drain" or (cordoned and host.draining)
    event = HostCordoned(cordoned, draining, resource=host.ref, cause=command.who)
    changed = (cordoned, draining) != (host.cordoned, host.draining)
    verb = {"cordon": "cordoned", "drain": "draining", "uncordon": "uncordoned"}[command.mode]
    warnings = tuple(map(Remark, _staying(world, host))) if command.mode == "drain" else ()
    return Decision([event] * changed, answer=Answer((Result(host.ref, verb),), warnings))


def _staying(world: World, host: Host) -> Iterator[str]:
    placer = Placer(world, without=host.name)
    for pod in sorted(world.pods_on(host.name), key=lambda pod: pod.name):
        if not pod.active:
            continue
        if pod.owner is None:
            yield f"{pod.ref} stays: no group would replace it. Delete it to stop it"
        elif not pod.movable:
            yield f"{pod.ref} stays: it writes to a hostPath there"
        elif not placer.place(pod.template.spec).host:
            yield f"{pod.ref} stays until another host can take it"
