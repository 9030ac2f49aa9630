"""The invariants that must hold after every commit, whatever the faults.

A writer's view may be old, so a decision is checked against the world that it saw, and its effect
against the current world. Limits are computed here independently of the code under test.
"""

import math
from collections import defaultdict

from tidelog.shared.model.base import EventId
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events import analysis, groups, rollouts, schedules, sizes, webhooks
from tidelog.shared.model.events.leadership import RuleFailed
from tidelog.shared.model.events.progress import RolledOut, StepFinished
from tidelog.shared.model.log.inputs import Command, TakeOver
from tidelog.shared.model.network.service import ROLLOUT_HASH_LABEL, Service
from tidelog.shared.model.scaling.autoscaler import Autoscaler
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.workloads.strategies import Recreate

BOUNDS = "sizes stay in bounds"
SURGE = "surge holds"
AVAILABILITY = "availability holds"
ONE_OWNER = "a pod has one owner"
TRAFFIC = "no traffic goes to an unready pod"
ONCE = "no action is applied twice"
ONE_LEADER = "one instance of a service acts"
KEPT = "no acknowledged command is lost"
SETTLES = "everything settles"
REPLAY = "replay equals the live state"
NO_FAULT = "no rule raises"
TRUE_FIGURES = "nothing is decided on a period that lost samples"
EVIDENCE = "a rollout advances only on evidence"

_MOST_COMMITS = 3000


class Broken(AssertionError):
    def __init__(self, invariant, details):
        super().__init__(f"{invariant}: {details}")
        self.invariant = invariant


def require(holds, invariant, details):
    if not holds:
        raise Broken(invariant, details)


def children(resources, cls, owner):
    return [
        each
        for each in resources.values()
        if each.owner and each.owner.uid == owner.uid and isinstance(each, cls)
    ]


def pods_of(resources, deployment):
    sets = children(resources, Group, deployment)
    return [pod for group in sets for pod in children(resources, Pod, group)]


def is_up(pod):
    return pod is not None and pod.ready and pod.active


def limits(deployment):
    """The most pods that it may have, and the fewest that must be available."""
    strategy, replicas = deployment.spec.strategy, deployment.size.desired

    def pods(amount):
        return amount if isinstance(amount, int) else int(amount[:-1]) * replicas / 100

    surge, away = math.ceil(pods(strategy.max_surge)), math.floor(pods(strategy.max_unavailable))
    idle = deployment.progress.idle if deployment.progress and not replicas else ""
    trial = idle == "Asleep" or (idle and deployment.namespace == "shop")  # Only that is released.
    return 1 if trial else replicas + surge, replicas - (away or int(surge == 0))


def rolls(deployment):
    """Whether maxSurge and maxUnavailable are what binds it."""
    strategy = deployment.strategy
    return not strategy.splits_traffic and not isinstance(strategy, Recreate)


class InvariantChecker:
    """Listens to the real log, with no faults injected."""

    def __init__(self, harness):
        self.harness = harness
        self.past = [{}]
        """The resources at each position."""
        self._done = {}
        self._holders = {}
        self._promises = defaultdict(list)
        """For each set that is to shrink: how many pods were to stay up, and as of when."""
        self._pod_failures = defaultdict(list)
        """For each namespace, where a pod went down through no doing of a rollout."""
        self._wrongly_routed = set()

    def __call__(self, entry, changed):
        commit = entry.commit
        self.past.append(dict(self.harness.world.resources))
        self.commit, self.position = commit, entry.position
        self.seen, self.before, self.after = self.past[commit.seen], *self.past[-2:]
        self._require(entry.position < _MOST_COMMITS, SETTLES, "the log has run away")
        self._one_leader()
        self._once("commit", commit.id)
        if isinstance(commit.input, Command):
            self._once("command", commit.input.id)
        for event in commit.events:
            if isinstance(event, RuleFailed):
                self._require(False, NO_FAULT, f"for {event.resource}, {event.fault}")
            self._no_action_twice(event)
            self._one_owner(event)
            self._asks_within_bounds(event)
        for uid in dict.fromkeys(resource.uid for resource in changed):
            self._note_change(self.before.get(uid), self.after.get(uid))
        self._sets_are_sized_within_limits()
        self._pods_come_within_limits()
        self._pods_go_within_limits()

    def _require(self, holds, invariant, details):
        require(holds, invariant, f"at #{self.position}, {details}")

    def _events(self, kind):
        return [event for event in self.commit.events if isinstance(event, kind)]

    def _one_leader(self):
        writer, author = self.commit.writer, self.harness.network.authors[self.position]
        if isinstance(self.commit.input, TakeOver):
            self._holders[writer] = author
        self._require(self._holders[writer] is author, ONE_LEADER, f"a deposed {writer} wrote")

    def _once(self, *action):
        first = self._done.setdefault(action, self.position)
        self._require(first == self.position, ONCE, f"{action} again, as at #{first}")

    def _no_action_twice(self, event):
        uid, seen = event.resource.uid, self.seen.get(event.resource.uid)
        match event:
            case sizes.ScaleRequested(trigger=trigger) if trigger:
                # A clock that goes far back passes through periods again, with new samples.
                period = trigger.evaluation.time, self.harness.clock_rewinds
                self._once("evaluation", event.policy, trigger.alarm, period)
            case sizes.Scaled(cause=EventId()):
                self._once("request", uid, event.cause)
            case schedules.ScheduleRan():
                self._once("run", uid, event.due)
            case webhooks.WebhookDelivered() | webhooks.WebhookFailed():
                self._once("delivery", event.cause)
            case analysis.Measured():
                self._once("measurement", uid, event.metric, self.commit.input.taken)
            case StepFinished():
                self._once("step", uid, event.revision, seen.progress.attempt, event.index)
            case RolledOut():
                self._once("rollout", uid, event.revision)
            case groups.PodCreated():
                self._once("pod", uid)
        answers = isinstance(event, sizes.ScaleRequested | sizes.Held)
        if answers and event.trigger and not event.trigger.repeat:
            self._once("firing", event.cause)

    def _one_owner(self, event):
        pod = self.before.get(event.resource.uid)
        if pod and isinstance(event, groups.PodAdopted):
            self._require(not pod.owner, ONE_OWNER, f"{event.owner} took {pod.ref} of {pod.owner}")
        elif pod and isinstance(event, groups.PodReleased):
            own = pod.owner in {event.owner, None}
            self._require(own, ONE_OWNER, f"{event.owner} released {pod.ref} of {pod.owner}")
        elif pod and isinstance(event, groups.PodPlaced):
            self._require(not pod.host, ONE_OWNER, f"{pod.ref} was given a second host")

    def _asks_within_bounds(self, event):
        if not isinstance(event, sizes.ScaleRequested):
            return
        scaler = self.seen[event.policy.uid]
        if isinstance(scaler, Autoscaler):
            low, high = scaler.bounds.minimum, scaler.bounds.maximum
        else:
            low, high = scaler.spec.min_replicas, scaler.spec.max_replicas
        own = self.seen[event.resource.uid].requested_size
        fits = min(low, event.old, own.maximum or low) <= event.new <= max(high, event.old)
        self._require(fits, BOUNDS, f"{scaler.ref} asked for {event.new}, of {low} to {high}")

    def _note_change(self, old, new):
        if isinstance(new, Workload):
            size = new.size
            fits = size.minimum <= size.desired and (size.maximum or math.inf) >= size.desired
            self._require(fits, BOUNDS, f"{new.ref} has {size}")
        if isinstance(old, Pod) and is_up(old) and not is_up(new):
            stops = self._events(groups.PodStopRequested)
            if not any(stop.resource == old.ref and stop.reason == "Surplus" for stop in stops):
                self._pod_failures[old.namespace].append(self.position)

    def _sets_are_sized_within_limits(self):
        if not (scaled := self._events(rollouts.SetScaled)):
            return
        deployment = self.seen[scaled[0].owner.uid]
        sets = children(self.seen, Group, deployment)
        old = {group.uid: group.size.desired for group in sets}
        new = old | {event.resource.uid: event.new for event in scaled}
        if deployment.spec.strategy.splits_traffic:
            self._traffic_keeps_its_pods(deployment, old, new)
        if not rolls(deployment):
            return
        most, fewest = limits(deployment)
        total = sum(new.values())
        fits = total <= max(most, sum(old.values()))
        self._require(fits, SURGE, f"{deployment.ref} asks for {total} pods, and may have {most}")
        up = sum(min(old[group.uid], self._available(deployment, group)) for group in sets)
        for uid in (uid for uid in new if new[uid] < old[uid]):
            self._promises[deployment.uid].append((uid, min(fewest, up), self.commit.seen))

    def _available(self, deployment, group):
        wait = deployment.spec.min_ready_seconds
        pods = filter(is_up, children(self.seen, Pod, group))
        times = (max(pod.status.ready_since, pod.created) + wait for pod in pods)
        return sum(not wait or time <= self.commit.now for time in times)

    def _traffic_keeps_its_pods(self, rollout, old, new):
        services = (each for each in self.seen.values() if isinstance(each, Service))
        held = (s.steering for s in services if s.name == "web" and s.steering)
        for steering in (each for each in held if each.rollout == rollout.ref):
            shares = {steering.canary: steering.weight, steering.version: 100 - steering.weight}
            for uid, size in new.items():
                share = shares.get(self.seen[uid].labels[ROLLOUT_HASH_LABEL], 0)
                needed = min(old[uid], math.ceil(rollout.size.desired * share / 100))
                words = f"{self.seen[uid].ref} is cut to {size}, and has {share}% of the traffic"
                self._require(size >= needed, AVAILABILITY, words)

    def _pods_come_within_limits(self):
        if not (created := self._events(groups.PodCreated)):
            return
        group = self.seen[created[0].owner.uid]
        new = sum(not event.replaces for event in created)
        had = counted(children(self.seen, Pod, group))
        size = [group.size, *(event.new for event in self._events(sizes.Scaled))][-1]
        fits = not new or had + new <= size.desired
        if isinstance(group, StatefulSet):  # Its surplus may still be waiting its turn to stop.
            fits = all(event.ordinal < size.desired for event in created)
        self._require(fits, BOUNDS, f"{group.ref} made {new} pods, with {had} of {size}")
        deployment = group.owner and self.seen.get(group.owner.uid)
        if not isinstance(deployment, Deployment) or not new:
            return
        pods, sets = pods_of(self.seen, deployment), children(self.seen, Group, deployment)
        if isinstance(deployment.spec.strategy, Recreate):
            old = [pod for pod in pods if pod.owner != group.ref and not pod.finished]
            alone = not old or any(each.size.desired for each in sets if each is not group)
            self._require(alone, SURGE, f"{group.ref} made pods beside another version's")
        elif rolls(deployment):
            most = max(limits(deployment)[0], sum(each.size.desired for each in sets))
            total = counted(pods) + new - len(self._events(groups.PodStopRequested))
            self._require(total <= most, SURGE, f"{deployment.ref} has {total} pods, of {most}")

    def _pods_go_within_limits(self):
        stops = [each for each in self._events(groups.PodStopRequested) if each.reason == "Surplus"]
        group = stops and self.after.get(stops[0].owner.uid)
        deployment = group and group.owner and self.after.get(group.owner.uid)
        if not deployment or not (promises := self._promises[deployment.uid]):
            return
        if any(is_up(self.before.get(stop.resource.uid)) for stop in stops):
            since = min(seen for _, _, seen in promises)
            failures = sum(
                position > since for position in self._pod_failures[deployment.namespace]
            )
            up = sum(map(is_up, pods_of(self.after, deployment)))
            least = min(promise for _, promise, _ in promises) - failures
            worlds = (self.past[seen] for _, _, seen in promises)
            had = (each for world in worlds for each in children(world, Group, deployment))
            whole = all(each.uid in self.after for each in had if each.size.desired)
            words = f"{deployment.ref} is left with {up} pods up, and needs {least}"
            self._require(up >= least or not whole, AVAILABILITY, words)
        if not any(self._has_surplus(uid) for uid, _, _ in promises):
            promises.clear()

    def _has_surplus(self, uid):
        group = self.after.get(uid)
        return group and counted(children(self.after, Pod, group)) > group.size.desired

    def look_at_traffic(self):
        """Between commits. It is about where requests really go."""
        harness, wrong = self.harness, set()
        links = harness.routers["edge"].links
        for _, uid in sorted(links):
            pod = harness.world.resources.get(uid)
            if pod is None:
                continue
            require(pod.status.was_ready, TRAFFIC, f"{pod.ref} has never been ready")
            require(pod.attachments, TRAFFIC, f"{pod.ref} gets traffic that the log does not show")
            waits = not pod.status.stopped or pod.status.drain_timed_out or pod.stop.force
            require(waits, TRAFFIC, f"{pod.ref} was stopped before it was drained")
        # A router can act only on what it has read, and only while it is not itself in trouble.
        for instance in harness.instances_of("router.edge"):
            if instance.runtime.health().ready and not (instance.paused or instance.is_committing):
                known = instance.runtime.world.resources
                wrong = {uid for _, uid in links if not is_up(known.get(uid))}
        lasting = sorted(wrong & self._wrongly_routed)
        require(not lasting, TRAFFIC, f"the router knows that {lasting} are not ready")
        self._wrongly_routed = wrong


def counted(pods):
    """A pod and the one that is to take its place count as one."""
    active = [pod for pod in pods if pod.active]
    replaced = {pod.replaces.uid for pod in active if pod.replaces}
    return sum(pod.uid not in replaced for pod in active)
