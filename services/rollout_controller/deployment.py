"""The control loop of a Deployment. Each decision takes the first step that has anything to do."""

from msgspec.structs import replace

from tidelog.services.rollout_controller import revisions
from tidelog.services.rollout_controller.arithmetic import Set, resolve, roll, spread
from tidelog.shared import sizing
from tidelog.shared.model.base import Cause, Instant
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.rollouts import RolledOut, SetScaled
from tidelog.shared.model.pods import Pod
from tidelog.shared.model.workloads import Deployment, Group, Revision
from tidelog.shared.model.world import World
from tidelog.shared.rules import Decision, earliest


def reconcile(world: World, deployment: Deployment, now: Instant) -> Decision:
    if deployment.requests:
        return sizing.answer_request(deployment)
    family = _Family(world, deployment, now)
    if events := (
        revisions.adopt(world, deployment, family.limits)
        or family.follow_size()
        or family.start_revision()
        or family.advance()
        or family.conclude()
    ):
        return Decision(events)
    rest = sizing.finish_activity(deployment, family.all_pods, now, sized=family.is_sized)
    return Decision(rest.events, earliest([rest.wake_at, *family.available_times], now))


class _Family:
    """A Deployment's sets, oldest first, and their pods."""

    def __init__(self, world: World, deployment: Deployment, now: Instant) -> None:
        self._world, self._deployment, self._now = world, deployment, now
        self.limits = resolve(deployment.spec.rolling_update, deployment.size.desired)
        groups = world.children(Group, deployment.uid)
        self._groups = sorted(groups, key=lambda group: (group.created, revisions.number(group)))
        self._pods = {group.uid: world.children(Pod, group.uid) for group in groups}
        self._sets = [self._count(group) for group in self._groups]
        current = (g for g in self._groups if revisions.is_current(g, deployment))
        self._new = next(current, None)
        self._old = [group for group in self._groups if group is not self._new]
        self.all_pods = [pod for group in self._groups for pod in self._pods[group.uid]]

    def follow_size(self) -> list[AnyEvent]:
        """Pass a change of size on to the sets, at any stage of a rollout."""
        replicas, deployment = self.limits.replicas, self._deployment
        in_use = [group for group in self._groups if group.size.desired]
        if not in_use:
            # Whether to start on a new template is for the other steps to say.
            newest = max(self._groups, key=revisions.number, default=None)
            waking = newest and (deployment.spec.paused or self._new is newest) and replicas
            if newest is None or not waking or self._waits_for_old_pods(newest):
                return []
            return self._resize(
                self._only(newest, replicas), max(deployment.sized_by, newest.applied)
            )
        if all(group.revision and group.revision.replicas == replicas for group in in_use):
            return []
        if len(in_use) == 1:
            sizes = self._only(in_use[0], replicas)
        elif self._new and self._new_is_full:
            sizes = self._only(self._new, replicas)
        else:
            sizes = spread(self._sets, self.limits)
        return self._resize(sizes, deployment.sized_by)

    def start_revision(self) -> list[AnyEvent]:
        deployment, new = self._deployment, self._new
        numbered = new is not None and 0 < revisions.number(new) == deployment.revision
        if numbered or deployment.spec.paused or self._waits_for_old_pods(new):
            return []
        return [revisions.start(self._world, deployment, new, self.limits)]

    def advance(self) -> list[AnyEvent]:
        deployment, new = self._deployment, self._new
        if deployment.spec.paused:
            return []
        if self._waits_for_old_pods(new):
            sizes = self._only(new, new.size.desired if new else 0)
            return self._resize(sizes, deployment.applied)
        assert new
        # With no old pods left, Recreate is a rolling update with nothing to wait for.
        sizes = roll(self._sets, self._groups.index(new), self.limits)
        return self._resize(sizes, new.applied)

    def conclude(self) -> list[AnyEvent]:
        deployment, new = self._deployment, self._new
        if new is None or deployment.spec.paused or revisions.number(new) != deployment.revision:
            return []
        if deployment.rolled_out == deployment.revision:
            return revisions.prune(self._world, deployment, self._old)
        old_pods = (pod for group in self._old for pod in self._pods[group.uid])
        if not self._new_is_full or any(pod.active for pod in old_pods):
            return []
        return [RolledOut(deployment.revision, resource=deployment.ref, cause=new.applied)]

    @property
    def is_sized(self) -> bool:
        return all(
            group.blocked or sum(pod.active for pod in self._pods[group.uid]) == group.size.desired
            for group in self._groups
        )

    @property
    def available_times(self) -> list[Instant | None]:
        return [
            pod.available_from(self._deployment.spec.min_ready_seconds) for pod in self.all_pods
        ]

    @property
    def _new_is_full(self) -> bool:
        assert self._new
        new = self._sets[self._groups.index(self._new)]
        return new.size == new.available == self.limits.replicas

    def _waits_for_old_pods(self, new: Group | None) -> bool:
        """Recreate starts nothing until the last pod of any other template has ended."""
        return self._deployment.spec.rolling_update is None and any(
            group.size.desired or any(not pod.finished for pod in self._pods[group.uid])
            for group in self._groups
            if group is not new
        )

    def _count(self, group: Group) -> Set:
        min_ready, size = self._deployment.spec.min_ready_seconds, group.size.desired
        times = (pod.available_from(min_ready) for pod in self._pods[group.uid])
        available = sum(time is not None and time <= self._now for time in times)
        # Pods beyond a set's size are about to be stopped, and must not be counted on.
        return Set(size, min(available, size), group.revision.max_replicas if group.revision else 0)

    def _only(self, chosen: Group | None, size: int) -> list[int]:
        return [size if group is chosen else 0 for group in self._groups]

    def _resize(self, sizes: list[int], cause: Cause) -> list[AnyEvent]:
        events: list[AnyEvent] = []
        replicas, most = self.limits.replicas, self.limits.most
        for group, size in zip(self._groups, sizes, strict=True):
            was = group.revision or Revision(0, replicas, most)
            if size != group.size.desired or (size and was.replicas != replicas):
                events.append(
                    SetScaled(
                        group.size.desired,
                        size,
                        replace(was, replicas=replicas, max_replicas=most),
                        available=sum(each.available for each in self._sets),
                        resource=group.ref,
                        owner=self._deployment.ref,
                        cause=cause,
                    )
                )
        return events
