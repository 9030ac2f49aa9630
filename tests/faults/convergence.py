"""What must hold once the faults have stopped for long enough."""

from tests.faults import storage
from tests.faults.apps import MOST
from tests.faults.invariants import KEPT, NO_FAULT, REPLAY, is_up, require
from tests.faults.jobs import unfinished_jobs
from tests.faults.releases import unfinished_releases
from tidelog.services.replay.verify import RULES, verify
from tidelog.shared.model.alarms.alarm import BaseAlarm
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.progress import ProgressRewound
from tidelog.shared.model.log.inputs import Reconcile
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.scaling.autoscaler import Autoscaler
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.rules.rollout_state import RolloutState

_RECONCILERS = ("registry", "group-manager", "rollout-controller", "policy", "alarms")


def unconverged(harness, apps, busy):
    """Everything that has not converged yet. `busy` is whether the load is high or low."""
    world = harness.world
    for service in harness.services:
        if sum(instance.runtime.health().ready for instance in harness.instances_of(service)) != 1:
            yield f"{service} has not just one instance that is ready"
    for resource in world.resources.values():
        if problem := _problem(world, resource, harness.now):
            yield f"{resource.ref} {problem}"
    for app in apps:
        size, due = app.workload(world).size.desired, _size_for_load(harness, app, busy)
        if due and size not in due:
            yield f"{app} has {size} pods, under {'high' if busy else 'low'} load"
    yield from storage.unconverged(world)
    yield from _drift(harness)
    yield from unfinished_jobs(world, harness.now)
    yield from unfinished_releases(world)
    for service in _RECONCILERS:
        for uid, resource in world.resources.items():
            if uid in RULES[service].to_reconcile(world, resource):
                for event in (
                    RULES[service].decide(world, Reconcile(uid), harness.now - 0.01).events[:1]
                ):
                    # A rollout that waits for no timer hears of a clock's jump at its next change.
                    if not isinstance(event, ProgressRewound):
                        yield f"{service} has yet to see to {resource.ref}: {event.words()}"


def _problem(world, resource, now):
    match resource:
        case Host(lost=True):
            return "is lost"
        case Policy(pending=[_, *_]) | Workload(requests=[_, *_]):
            return "has a call to answer"
        case Workload(activity=activity) if activity:
            return "is still scaling"
        case BaseAlarm(deliveries=[_, *_]):
            return "has a webhook to call"
        case Pod() if resource.stop or not resource.host:
            return "is coming or going"
        case _ if resource.owner and resource.owner.uid not in world.resources:
            return "has outlived its owner"
        case Group():
            return _group_problem(world, resource)
        case Deployment():
            return _rollout_problem(RolloutState(world, resource, now))
    return ""


def _group_problem(world, group):
    if group.refresh:
        return "is still being refreshed"
    pods = [pod for pod in world.children(Pod, group.uid) if pod.active]
    kept = len(pods) > group.size.desired and all(pod.protected for pod in pods)
    # A pod that serves stays while the one that is to take its place waits out a back-off.
    serving = {pod.uid for pod in pods if is_up(pod)}
    waiting = [pod for pod in pods if pod.replaces and pod.failing and pod.replaces.uid in serving]
    if len(pods) - len(waiting) != group.size.desired and not kept:
        return f"has {len(pods)} of {group.size.desired} pods"
    return ""


def _rollout_problem(rollout):
    step, target = rollout.step, rollout.target
    if target is None and (rollout.stays_aborted or rollout.spec.paused):
        return ""  # A user has deleted the set that was to run, and has to say what is.
    if rollout.under_way and not rollout.replicas and not rollout.needs_trial:
        return ""  # It has no pod to judge by until it is scaled up.
    if rollout.spec.paused or (step and step.pause and step.pause.duration is None):
        pods = sum(version.size for version in rollout.versions)
        enough = pods >= max(rollout.limits.fewest_available, min(rollout.replicas, 1))
        return "" if enough else f"waits with {pods} of {rollout.replicas} pods"
    if not (rollout.is_current and (rollout.finished or rollout.aborted)):
        return f"has not finished revision {rollout.deployment.revision}"
    if not rollout.is_full(target) or any(v.size for v in rollout.versions if v is not target):
        return "has not got all its pods from one version"
    return ""


def _size_for_load(harness, app, busy):
    world = harness.world
    workload = app.workload(world)
    # At 0 it is switched off, even with a preview's pod. With no pods, it lost its set in a pause.
    runs = workload.size.desired and world.pods_of(workload)
    if app.scaler in {"none", "schedule"} or not runs:
        return None
    least, most = max(1, workload.size.minimum), workload.size.maximum or MOST
    for scaler in world.referrers(Autoscaler, workload):
        least, most = max(least, scaler.bounds.minimum), min(most, scaler.bounds.maximum)
    if app.scaler == "forecast" and not busy:
        least = max(least, _kept_by_forecast(harness, workload))
    return range(most, MOST + 1) if busy else range(least + 1)


def _kept_by_forecast(harness, workload):
    """Its margin remembers the swings of the load. But it has to have seen that they are over."""
    for instance in harness.instances_of("policy"):
        for policy in harness.world.referrers(Policy, workload):
            state = instance.runtime._states.get(policy.uid)
            forecast = state and state.reading and state.reading.forecast
            if forecast and forecast.load < 1:
                return forecast.most_kept
    return 0


def _drift(harness):
    """Where the world differs from the hosts' and the router's actual state."""
    world = harness.world
    real = {uid: seen for host in harness.hosts.values() for uid, seen in host.pods.items()}
    if real.keys() != {pod.uid for pod in world.all(Pod) if pod.host}:
        yield "the hosts have other pods than the world"
        return
    for pod in world.all(Pod):
        if pod.host and pod.active and pod.ready != real[pod.uid].ready:
            yield f"the world is wrong about whether {pod.ref} is ready"
    wanted = {
        (service.uid, pod.uid)
        for service in world.all(Service)
        for pod in world.all(Pod)
        if is_up(pod) and pod.namespace == service.namespace and service.selects(pod.labels)
    }
    attached = {(a.service.uid, pod.uid) for pod in world.all(Pod) for a in pod.attachments}
    if not harness.routers["edge"].links == attached == wanted:
        yield "traffic does not go to just the pods that are ready"


def check_log(harness, answers):
    for command, answer in answers:
        written = harness.world.answered.get(command.id)
        changed = any(r.verb in {"created", "configured", "deleted"} for r in answer.results)
        require(not changed or written == answer.position, KEPT, f"{command.id} got {answer}")
        require(answer.failure != "fault", NO_FAULT, f"{command.id} got {answer}")
    verdict = verify(lambda: harness.entries)
    require(not verdict.damage, REPLAY, verdict.damage)
    differing = [each.entry.position for each in verdict.mismatches]
    require(not differing, REPLAY, f"the commits {differing} are decided otherwise")
    for instance in harness.instances:
        same = instance.runtime.world.state == verdict.world.state
        require(same, REPLAY, f"{instance.service} has another world")
