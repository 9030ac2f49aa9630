"""The `cordon`, `uncordon` and `drain` commands. pod_moves.py moves a draining host's pods."""

from collections.abc import Iterator

from tidelog.services.group_manager.placement import Placer
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.events.hosts import HostCordoned
from tidelog.shared.model.log.answers import Answer, Remark, Result
from tidelog.shared.model.log.inputs import Cordon
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, subject


def cordon(world: World, command: Cordon) -> Decision:
    host = subject(world, Host, command.resource)
    cordoned = command.mode != "uncordon"
    draining = command.mode == "drain" or (cordoned and host.draining)
    event = HostCordoned(cordoned, draining, resource=host.ref, cause=command.who)
    changed = (cordoned, draining) != (host.cordoned, host.draining)
    verb = {"cordon": "cordoned", "drain": "draining", "uncordon": "uncordoned"}[command.mode]
    warnings = tuple(map(Remark, _drain_warnings(world, host))) if command.mode == "drain" else ()
    return Decision([event] if changed else [], answer=Answer((Result(host.ref, verb),), warnings))


def _drain_warnings(world: World, host: Host) -> Iterator[str]:
    """A warning for each pod that the drain cannot move now. A Job's is left to finish."""
    placer = Placer(world, without=host.name)
    for pod in sorted(world.pods_on(host.name), key=lambda pod: pod.name):
        if not pod.active or pod.runs_a_job:
            continue
        if pod.owner is None:
            yield f"{pod.ref} stays: no group would replace it. Delete it to stop it"
        elif claims := pod.template.spec.claim_names:
            yield f"{pod.ref} stays: its claim {claims[0]} is there"
        elif not pod.movable:
            yield f"{pod.ref} stays: it writes to a hostPath there"
        elif not placer.place(pod.template.spec).host:
            yield f"{pod.ref} stays until another host can take it"
