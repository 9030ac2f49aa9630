"""Pointing the Services that a Rollout names at its versions, and releasing them afterwards."""

from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.rollouts import Steered
from tidelog.shared.model.network.service import Service, Steering
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.world import World
from tidelog.shared.rules.rollout_state import RolloutState


def steer(state: RolloutState, wanted: dict[str, Steering]) -> list[AnyEvent]:
    """A Service that another Rollout controls is left alone until it has been released."""
    rollout = state.deployment.ref
    events: list[AnyEvent] = []
    for name in state.strategy.services.values():
        service, current, steering = state.service(name), state.steering(name), wanted.get(name)
        if service and steering != current and (current or _may_take_over(state, service)):
            cause = max(state.cause, state.deployment.because)
            events.append(Steered(rollout, steering, resource=service.ref, cause=cause))
    return events


def _may_take_over(state: RolloutState, service: Service) -> bool:
    """The Service keeps its present pods until the Rollout has available ones of its own."""
    can_serve = any(version.available for version in state.versions) or not state.replicas
    return service.steering is None and can_serve


def release(world: World, service: Service) -> list[AnyEvent]:
    """Release a Service whose Rollout has been deleted, or no longer names it."""
    if service.steering is None:
        return []
    controller = service.steering.rollout
    rollout = world.get(Deployment, controller.uid)
    if rollout and service.name in rollout.spec.strategy.services.values():
        return []
    cause = rollout.applied if rollout else f"the deletion of {controller}"
    return [Steered(controller, resource=service.ref, cause=cause)]
