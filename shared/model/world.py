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
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.scaling.policy import Policy
from tidelog.shared.model.workloads.group import Group, Workload

R = TypeVar("R", bound=Resource)

_Index = dict[IndexKey, dict[Uid, None]]

_DEFAULT_SETTINGS = SettingsSpec()


@cache
def _kinds_of(cls: type) -> tuple[str, ...]:
    return tuple(kind.name for kind in KINDS.values() if issubclass(kind.resource, cls))


class Head(Value):
    """A writer's latest commit."""

    position: int = 0
    id: str = ""
    checksum: str = ""


class Holder(Value):
    """The copy of a service that may act."""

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
        """The positions of the records that it has gone on without."""
        self._names: dict[tuple[str, str, str], tuple[Uid, ...]] = {}
        self._filing: _Index = {}
        self._unfiled: dict[Uid, None] = {}
        self._changed: list[Resource] = []

    @property
    def state(self) -> dict[str, Any]:
        """All that it holds, whatever it has been asked."""
        return vars(self) | {"_filing": self._index}

    @property
    def _index(self) -> _Index:
        """A resource is filed only once somebody looks, so in a replay most never are."""
        if self._unfiled:
            for uid in self._unfiled:
                _file(self._filing, uid, self.resources[uid].index_keys())
            self._unfiled.clear()
        return self._filing

    def get(self, cls: type[R], uid: Uid) -> R | None:
        resource = self.resources.get(uid)
        return resource if isinstance(resource, cls) else None

    def all(self, cls: type[R]) -> list[R]:
        return [resource for kind in _kinds_of(cls) for resource in self.of_kind(cls, kind)]

    def of_kind(self, cls: type[R], kind: str) -> list[R]:
        return self._filed(cls, "kind", kind)

    def named(self, cls: type[R], kind: str, namespace: str, name: str) -> list[R]:
        """At most one, except that policies or schedules of different targets may share a name."""
        found = map(self.resources.__getitem__, self._names.get((kind, namespace, name), ()))
        return [resource for resource in found if isinstance(resource, cls)]

    def is_taken(self, ref: Ref) -> bool:
        """Two writers may pick one name at once. The first in the log gets it."""
        return (ref.kind, ref.namespace, ref.name) in self._names

    def find(self, cls: type[R], namespace: str, target: Target) -> R | None:
        return next(iter(self.named(cls, target.kind, namespace, target.name)), None)

    def children(self, cls: type[R], owner: Uid) -> list[R]:
        return self._filed(cls, "owner", owner)

    def ownerless(self, cls: type[R], kind: str, namespace: str) -> list[R]:
        return self._filed(cls, "ownerless", kind, namespace)

    def users(self, cls: type[R], used: Resource) -> list[R]:
        """The resources whose specs name this one."""
        return self._filed(cls, "uses", used.kind, used.namespace, used.name)

    def naming(self, cls: type[R], namespace: str, target: Target) -> list[R]:
        """The same, for one that need not exist yet."""
        return self._filed(cls, "uses", target.kind, namespace, target.name)

    def host(self, name: str) -> Host | None:
        return self.find(Host, "", Target("Host", name))

    def alarm(self, namespace: str, name: str) -> BaseAlarm | None:
        found = (self.find(BaseAlarm, namespace, Target(kind, name)) for kind in ALARM_KINDS)
        return next(filter(None, found), None)

    def policies_for(self, alarm: BaseAlarm, action: Action) -> list[Policy]:
        """The policies that an action could mean. It fires only if there is exactly one."""
        named = self.named(Policy, "ScalingPolicy", alarm.namespace, action.policy)
        return [policy for policy in named if action.means(policy.name, policy.spec.target)]

    def pods_on(self, host: str | None) -> list[Pod]:
        return self._filed(Pod, "host", host)

    def count_pods_on(self, host: str) -> int:
        return len(self._index.get(("host", host), ()))

    def pods_of(self, workload: Workload) -> list[Pod]:
        """Its own pods, or those of its ReplicaSets."""
        owners = [workload] if isinstance(workload, Group) else self.children(Group, workload.uid)
        return [pod for owner in owners for pod in self.children(Pod, owner.uid)]

    def serves(self, pod: Pod, service: Service) -> bool:
        """Whether a pod should be getting a Service's traffic."""
        if not (pod.ready and pod.active and service.selects(pod.labels)):
            return False
        host = self.host(pod.host or "")
        return pod.namespace == service.namespace and host is not None and not host.lost

    def pods_behind(self, service: Service) -> list[Pod]:
        """Those that should be getting its traffic, whether or not a router has seen to it yet."""
        found: dict[Uid, Pod] = {}
        for selector in service.selectors:
            keys = [("label", service.namespace, *label) for label in selector.items()]
            rarest = min(keys, key=lambda key: len(self._index.get(key, ())))
            found |= {pod.uid: pod for pod in self._filed(Pod, *rarest)}
        return [pod for pod in found.values() if self.serves(pod, service)]

    def services_selecting(self, pod: Pod) -> list[Service]:
        keys = (("selects", pod.namespace, *label) for label in pod.labels.items())
        return [s for key in keys for s in self._filed(Service, *key) if s.selects(pod.labels)]

    def top(self, workload: Workload) -> Workload:
        """The workload that users manage this one through: its Deployment, or itself."""
        return (workload.owner and self.get(Workload, workload.owner.uid)) or workload

    @property
    def settings(self) -> SettingsSpec:
        settings = self.find(Settings, "", Target("Settings", SETTINGS_NAME))
        return settings.spec if settings else _DEFAULT_SETTINGS

    def _filed(self, cls: type[R], *key: str | None) -> list[R]:
        found = map(self.resources.__getitem__, self._index.get(key, ()))
        return [resource for resource in found if isinstance(resource, cls)]

    # The rest is for the fold.

    def put(self, resource: Resource) -> None:
        ref = resource.ref
        old = self.resources.get(uid := ref.uid)
        if old is None:
            name = (ref.kind, ref.namespace, ref.name)
            self._names[name] = (*self._names.get(name, ()), uid)
            self._unfiled[uid] = None
        elif old is resource:
            return
        elif resource.may_have_moved(old) and (
            (were := old.index_keys()) != (keys := resource.index_keys())
        ):
            # Through `_index`, so that those who came before it are filed before it.
            _unfile(self._index, uid, set(were).difference(keys))
            _file(self._filing, uid, keys)
            # Whoever found it under its old keys, such as its last owner, has to hear too.
            self._changed.append(old)
        self.resources[uid] = resource
        self._changed.append(resource)

    def add(self, resource: Resource) -> bool:
        """A quicker `put`, for a new resource. It does nothing if the name is taken."""
        ref = resource.ref
        uids = (uid := ref.uid,)
        if self._names.setdefault((ref.kind, ref.namespace, ref.name), uids) is not uids:
            return False
        self.resources[uid] = resource
        self._unfiled[uid] = None
        self._changed.append(resource)
        return True

    def restate(self, resource: Resource) -> None:
        """A quicker `put`, for a change that cannot move a resource in the index."""
        self.resources[resource.ref.uid] = resource
        self._changed.append(resource)

    def drop(self, resource: Resource) -> None:
        ref, uid = resource.ref, resource.ref.uid
        if uid in self._unfiled:
            del self._unfiled[uid]
        else:
            _unfile(self._filing, uid, resource.index_keys())
        name = (ref.kind, ref.namespace, ref.name)
        if len(namesakes := self._names.pop(name)) > 1:
            self._names[name] = tuple(other for other in namesakes if other != uid)
        del self.resources[uid]
        self._changed.append(resource)

    def take_changed(self) -> list[Resource]:
        changed, self._changed = self._changed, []
        return changed


def _file(index: _Index, uid: Uid, keys: Iterable[IndexKey]) -> None:
    for key in keys:
        if uids := index.get(key):
            uids[uid] = None
        else:
            index[key] = {uid: None}


def _unfile(index: _Index, uid: Uid, keys: Iterable[IndexKey]) -> None:
    for key in keys:
        # A resource may give one key twice.
        if uids := index.get(key):
            uids.pop(uid, None)
            if not uids:
                del index[key]
