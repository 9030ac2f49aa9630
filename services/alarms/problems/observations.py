"""Asks the other services for what the world does not hold: their health, and live readings."""

import asyncio
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from tidelog.services.alarms.problems import readings
from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import NoResponder, Unavailable
from tidelog.shared.config import AGENT, ROUTER
from tidelog.shared.model.base import Ref, Uid
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.log import codec
from tidelog.shared.model.problems.problem import Symptom, inconclusive, part
from tidelog.shared.model.scaling.autoscaler import Assessment, Scaler
from tidelog.shared.model.world import World
from tidelog.shared.runtime.health import Health, ask_health
from tidelog.shared.runtime.runtime import Runtime

Observed = dict[Ref, list[Symptom]]

_TIMEOUT_SECONDS = 2
_decode = codec.decoder(dict[Uid, Assessment])


async def observe(runtime: Runtime, other_parts: Collection[str]) -> Observed | None:
    """None if this service cannot reach even itself. NATS is then to blame, and not the others."""
    world, bus = runtime.world, runtime.backend.bus
    names = [*(name for name in world.holders if _is_expected(world, name)), *other_parts]
    scalers = [scaler for scaler in world.all(Scaler) if scaler.spec.metric_targets]
    try:
        answers = await asyncio.gather(*(ask_health(bus, name, _TIMEOUT_SECONDS) for name in names))
        assessments = await _assessments(runtime, scalers)
    except Unavailable:
        return None
    healths = dict(zip(names, answers, strict=True))
    if healths[runtime.name].pid is None:
        return None
    routers = [
        health.details
        for name, health in healths.items()
        if name.startswith(f"{ROUTER}.") and not _is_lost(world, name)
    ]
    observed: Observed = {}
    for subject, symptom in (
        *_parts(world, healths),
        *_disks(world, healths),
        *readings.of_requests(world, routers),
        *readings.of_scalers(world, scalers, assessments),
    ):
        if symptom.conclusive or subject.uid in world.problems:
            observed.setdefault(subject, []).append(symptom)
    return observed


async def _assessments(runtime: Runtime, scalers: list[Scaler]) -> dict[Uid, Assessment]:
    if scalers:
        question = codec.encode([scaler.uid for scaler in scalers])
        with suppress(NoResponder, TimeoutError):
            bus = runtime.backend.bus
            return _decode(await bus.request(subjects.ASSESSMENTS, question, _TIMEOUT_SECONDS))
    return {}


def _is_expected(world: World, writer: str) -> bool:
    """The agent and the router of a host that has been deleted are not."""
    service, _, host = writer.partition(".")
    return service not in {AGENT, ROUTER} or world.host(host) is not None


def _is_lost(world: World, writer: str) -> bool:
    host = world.host(writer.partition(".")[2])
    return host is not None and host.lost


def _parts(world: World, healths: Mapping[str, Health]) -> Iterator[tuple[Ref, Symptom]]:
    for name, health in healths.items():
        if health.ready:
            continue
        service, _, host = name.partition(".")
        agent = healths.get(subjects.agent(host))
        is_silent_host = agent is not None and agent.pid is None
        if _is_lost(world, name) or (is_silent_host and service == ROUTER):
            yield part(name), inconclusive("PartDown")
            continue
        what = f"The {service} of {host}" if host else f"The {service} service"
        # A silent host is about to be lost, which is the better explanation.
        patience = world.settings.host_timeout if is_silent_host else 0
        message = f"{what} is not ready: {health.problem}."
        yield part(name), Symptom("PartDown", message, "tidelog status", name, patience)


def _disks(world: World, healths: Mapping[str, Health]) -> Iterator[tuple[Ref, Symptom]]:
    for host in world.all(Host):
        health = healths.get(subjects.agent(host.name))
        if symptom := readings.of_disk(host, health.details.get("disk") if health else None):
            yield host.ref, symptom
