"""Every resource, as of one position in the log.

Only the fold changes a world. Resources are immutable, so a change replaces one, and whoever
holds the old one keeps a consistent picture.
"""

from collections import OrderedDict
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

from tidelog.shared.model.alarms.alarm import Action, BaseAlarm
from tidelog.shared.model.alarms.composite import ALARM_KINDS
from tidelog.shared.model.base import IndexKey, Ref, Resource, Target, Uid, Value
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import SETTINGS_NAME, Settings, SettingsSpec
from tidelog.shared.model.kinds import KINDS
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.problems.problem import Problem
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.workloads.group import Group, Workload

R = TypeVar("R", bound=Resource)

_DEFAULT_SETTINGS = SettingsSpec()


@cache
def _kinds_of(cls: type) -> tuple[str, ...]:
    return tuple(kind.name for kind in KINDS.values() if issubclass(kind.resource, cls))


def _name_key(ref: Ref) -> tuple[str, str, str]:
    return (ref.kind, ref.namespace, ref.name)


class Head(Value):
    """A writer's latest commit."""

    position: int = 0
    id: str = ""
    checksum: str = ""


class Holder(Value):
    """The leader among a service's instances. Only it may write."""

    epoch: int = 0
    instance: str = ""


class World:
    def __init__(self) -> None:
        self.position = 0
        self.resources: dict[Uid, Resource] = {}
        self.heads: dict[str, Head] = {}
        self.holders: dict[str, Holder] = {}
        self.answered: OrderedDict[str, int] = OrderedDict()
        """The position of each recent command's commit, by the command's id."""
        self.set_aside: list[int] = []
        """The positions of the damaged records that `tidelog set-aside` has skipped."""
        self.problems: dict[Uid, dict[str, Problem]] = {}
        """The problems that have started and not ended, by subject and reason."""
        self._names: dict[tuple[str, str, str], tuple[Uid, ...]] = {}
        self._index: dict[IndexKey, dict[Uid, None]] = {}
        """The uids under each key. They are a dict's keys because a set has no fixed order."""
        self._changed: list[Resource] = []

    @property
    def state(self) -> dict[str, Any]:
        """Everything that a snapshot must hold."""
        return vars(self)

    def get(self, cls: type[R], uid: Uid) -> R | None:
        resource = self.resources.get(uid)
        return resource if isinstance(resource, cls) else None

    def all(self, cls: type[R]) -> list[R]:
        return [resource for kind in _kinds_of(cls) for resource in self.of_kind(cls, kind)]

    def of_kind(self, cls: type[R], kind: str) -> list[R]:
        return self._indexed(cls, "kind", kind)

    def named(self, cls: type[R], kind: str, namespace: str, name: str) -> list[R]:
        """At most one, except that policies or schedules of different targets may share a name."""
        found = map(self.resources.__getitem__, self._names.get((kind, namespace, name), ()))
        return [resource for resource in found if isinstance(resource, cls)]

    def is_taken(self, ref: Ref) -> bool:
        """Whether its name is in use.

        If two writers pick one name, the first in the log gets it.
        """
        return _name_key(ref) in self._names

    def find(self, cls: type[R], namespace: str, target: Target) -> R | None:
        return next(iter(self.named(cls, target.kind, namespace, target.name)), None)

    def children(self, cls: type[R], owner: Uid) -> list[R]:
        return self._indexed(cls, "owner", owner)

    def owner_is_gone(self, resource: Resource) -> bool:
        """Whether it has an owner that has been deleted."""
        return resource.owner is not None and resource.owner.uid not in self.resources

    def ownerless(self, cls: type[R], kind: str, namespace: str) -> list[R]:
        return self._indexed(cls, "ownerless", kind, namespace)

    def referrers(self, cls: type[R], used: Resource) -> list[R]:
        """The resources whose specs refer to this one."""
        return self._indexed(cls, "uses", used.kind, used.namespace, used.name)

    def referrers_by_name(self, cls: type[R], namespace: str, target: Target) -> list[R]:
        """Like `referrers`, for a resource that may not exist yet."""
        return self._indexed(cls, "uses", target.kind, namespace, target.name)

    def host(self, name: str) -> Host | None:
        return self.find(Host, "", Target("Host", name))

    def alarm(self, namespace: str, name: str) -> BaseAlarm | None:
        for kind in ALARM_KINDS:
            if alarm := self.find(BaseAlarm, namespace, Target(kind, name)):
                return alarm
        return None

    def policies_for(self, alarm: BaseAlarm, action: Action) -> list[Policy]:
        """The policies that match an action. It fires only if there is exactly one."""
        named = self.named(Policy, "ScalingPolicy", alarm.namespace, action.policy)
        return [policy for policy in named if action.means(policy.name, policy.spec.target)]

    def pods_on(self, host: str | None) -> list[Pod]:
        return self._indexed(Pod, "host", host)

    def count_pods_on(self, host: str) -> int:
        return len(self._index.get(("host", host), ()))

    def pods_of(self, workload: Workload) -> list[Pod]:
        """Its own pods, or those of its ReplicaSets."""
        owners = [workload, *self.children(Group, workload.uid)]
        return [pod for owner in owners for pod in self.children(Pod, owner.uid)]

    def serves(self, pod: Pod, service: Service) -> bool:
        """Whether a pod should be getting a Service's traffic."""
        if not (pod.ready and pod.active and service.selects(pod.labels)):
            return False
        host = self.host(pod.host or "")
        return pod.namespace == service.namespace and host is not None and not host.lost

    def pods_behind(self, service: Service) -> list[Pod]:
        """The pods that should get a Service's traffic, even if no router has attached them yet."""
        return [pod for pod in self._candidates(service) if self.serves(pod, service)]

    def pods_selected_by(self, service: Service) -> list[Pod]:
        return [pod for pod in self._candidates(service) if service.selects(pod.labels)]

    def _candidates(self, service: Service) -> Iterable[Pod]:
        found: dict[Uid, Pod] = {}
        for selector in service.selectors:
            keys = [("label", service.namespace, *label) for label in selector.items()]
            rarest = min(keys, key=lambda key: len(self._index.get(key, ())))
            found |= {pod.uid: pod for pod in self._indexed(Pod, *rarest)}
        return found.values()

    def services_selecting(self, pod: Pod) -> list[Service]:
        keys = (("selects", pod.namespace, *label) for label in pod.labels.items())
        return [s for key in keys for s in self._indexed(Service, *key) if s.selects(pod.labels)]

    def ingresses(self, host: str) -> list[Ingress]:
        """Those that have the host among their `index_hosts`."""
        return self._indexed(Ingress, "ingress", host)

    def is_ingress_backend(self, service: Service, port: int | str, protocol: str) -> bool:
        return ("backend", service.namespace, f"{service.name}:{port}", protocol) in self._index

    def top_level(self, workload: Workload) -> Workload:
        """The top-level workload: a ReplicaSet's Deployment, or else the workload itself."""
        if workload.owner and (owner := self.get(Workload, workload.owner.uid)):
            return owner
        return workload

    @property
    def settings(self) -> SettingsSpec:
        settings = self.find(Settings, "", Target("Settings", SETTINGS_NAME))
        return settings.spec if settings else _DEFAULT_SETTINGS

    def _indexed(self, cls: type[R], *key: str | None) -> list[R]:
        found = map(self.resources.__getitem__, self._index.get(key, ()))
        return [resource for resource in found if isinstance(resource, cls)]

    # Only an event's `fold` may call the methods below.

    def put(self, resource: Resource) -> None:
        """Add a resource, or replace the one that has its uid."""
        uid = resource.ref.uid
        old = self.resources.get(uid)
        if old is resource:
            return
        if old is None:
            name = _name_key(resource.ref)
            self._names[name] = (*self._names.get(name, ()), uid)
            self._add_to_index(uid, resource.index_keys())
        elif resource.index_keys_may_differ(old) and resource.index_keys() != old.index_keys():
            self._remove_from_index(uid, set(old.index_keys()) - set(resource.index_keys()))
            self._add_to_index(uid, resource.index_keys())
            # Report the old version too, so that its former owner or host is reconciled.
            self._changed.append(old)
        self.resources[uid] = resource
        self._changed.append(resource)

    def drop(self, resource: Resource) -> None:
        uid, name = resource.ref.uid, _name_key(resource.ref)
        self._remove_from_index(uid, set(resource.index_keys()))
        if len(same_name := self._names.pop(name)) > 1:
            self._names[name] = tuple(other for other in same_name if other != uid)
        del self.resources[uid]
        self._changed.append(resource)

    def take_changed(self) -> list[Resource]:
        """The resources that were put or dropped since the last call."""
        changed, self._changed = self._changed, []
        return changed

    def _add_to_index(self, uid: Uid, keys: Iterable[IndexKey]) -> None:
        for key in keys:
            self._index.setdefault(key, {})[uid] = None

    def _remove_from_index(self, uid: Uid, keys: set[IndexKey]) -> None:
        for key in keys:
            uids = self._index[key]
            del uids[uid]
            if not uids:
                del self._index[key]
