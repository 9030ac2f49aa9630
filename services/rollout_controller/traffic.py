"""A Rollout's hold on the Services that it names."""

from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.rollouts import Steered
from tidelog.shared.model.network.service import Service, Steering
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import Family


def steer(family: Family, wanted: dict[str, Steering]) -> list[AnyEvent]:
    """A Service that another Rollout holds is left alone, until that one has let go."""
    rollout = family.deployment.ref
    events: list[AnyEvent] = []
    for name in family.strategy.services.values():
        service, held, steering = family.service(name), family.steering(name), wanted.get(name)
        if service and steering != held and (held or _may_take(family, service)):
            cause = max(family.cause, family.deployment.because)
            events.append(Steered(rollout, steering, resource=service.ref, cause=cause))
    return events


def _may_take(family: Family, service: Service) -> bool:
    """Whatever has served it so far goes on doing so, until the Rollout has pods that can."""
    serves = any(version.available for version in family.versions) or not family.replicas
    return service.steering is None and serves


def let_go(world: World, service: Service) -> list[AnyEvent]:
    """Free a Service whose Rollout is gone, or names it no more."""
    if service.steering is None:
        return []
    holder = service.steering.rollout
    rollout = world.get(Deployment, holder.uid)
    if rollout and service.name in rollout.spec.strategy.services.values():
        return []
    cause = rollout.applied if rollout else f"the deletion of {holder}"
    return [Steered(holder, resource=service.ref, cause=cause)]
