"""A release that is applied at zero replicas, and the invariant that a verdict needs evidence."""

from tests.faults.apps import BROKEN_VERSIONS
from tests.faults.invariants import EVIDENCE, require
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.progress import RolledOut, StepFinished
from tidelog.shared.model.log import inputs
from tidelog.shared.model.workloads.group import Group, Resize
from tidelog.shared.model.workloads.strategies import Canary


def release_while_asleep(rng, app, world):
    """The commands that scale an app to zero, and then give it another version."""
    if workload := app.workload(world):
        yield inputs.Scale, workload.ref, Resize(0)
        app.version = rng.choice(["v4", "v5", *BROKEN_VERSIONS])
        yield inputs.Apply, app.lasting_documents


class EvidenceChecker:
    def __init__(self, checker):
        self._past = checker.past
        self._have_been_ready = []

    def __call__(self, entry, changed):
        for pod in changed:
            is_ready = isinstance(pod, Pod) and pod.ready
            if is_ready and (pod.namespace, pod.template) not in self._have_been_ready:
                self._have_been_ready.append((pod.namespace, pod.template))
        seen = self._past[entry.commit.seen]
        for event in entry.commit.events:
            where = f"at #{entry.position}, {event.resource}"
            if isinstance(event, RolledOut):
                sets = (r for r in seen.values() if isinstance(r, Group))
                own = (group for group in sets if group.owner == event.resource)
                new = next(group for group in own if group.revision.number == event.revision)
                ran = (new.namespace, new.spec.template) in self._have_been_ready
                require(ran, EVIDENCE, f"{where} rolled out a version that has never been ready")
            elif isinstance(event, StepFinished) and not event.promoted:
                rollout = seen[event.resource.uid]
                had_traffic = rollout.size.desired or not isinstance(rollout.spec.strategy, Canary)
                require(had_traffic, EVIDENCE, f"{where} finished a step with no replicas")
