"""The words that tests use about the Rollout `web`, on a scene."""

from tests.support.documents import rollout, service, version_of
from tidelog.services.gateway.views.rollout_progress import rollout_phase
from tidelog.shared.model.workloads.strategies import Step, Wait
from tidelog.shared.rules.rollout_state import RolloutState

HOLD = Step(pause=Wait())


def release(scene, strategy, *versions, replicas=4, **spec):
    for version in versions:
        documents = service(), service("trial"), rollout(strategy, replicas, version, **spec)
        scene.apply(*documents, wait=5)


def tell(scene, command, *fields, wait=5, **named):
    return scene.do(command, scene.get("ro/web").ref, *fields, wait=wait, **named)


def rollout_state(scene, name="ro/web"):
    return RolloutState(scene.world, scene.get(name), scene.now)


def phase(scene):
    return rollout_phase(rollout_state(scene)).phase


def traffic(scene, name="web"):
    """Each version's weight on a Service."""
    steering, runs = scene.get(f"svc/{name}").steering, rollout_state(scene)
    weights = {
        steering.version: steering.out_of - steering.weight,
        steering.canary: steering.weight,
    }
    return {version_of(runs.version(h).group.spec.template): w for h, w in weights.items() if w}
