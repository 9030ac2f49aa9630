"""The world as it would be after an apply, so that a file may refer to its own resources."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches

from tidelog.services.registry import stack_members
from tidelog.shared.model.base import Instant, Ref, Resource, Target
from tidelog.shared.model.config.resources import SettingsSpec
from tidelog.shared.model.config.stack import StackSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.network.ingress import Ingress, IngressSpec, index_hosts
from tidelog.shared.model.scaling.autoscaler import Scaler, ScalerSpec, is_dry_run
from tidelog.shared.model.scaling.scheduled_action import Schedule, ScheduleSpec
from tidelog.shared.model.world import World
from tidelog.shared.rules.documents import find_live, key_of

Finding = tuple[str, str]
"""A field, and what is wrong with it."""


class Plan:
    def __init__(
        self,
        world: World,
        documents: tuple[Document, ...],
        now: Instant,
        is_fresh: Callable[[Document], bool] = lambda _: False,
    ) -> None:
        """A document that `is_fresh`, such as a release's hook, never updates a resource."""
        self._is_fresh = is_fresh
        self.world = world
        self.documents = documents
        self.now = now
        self.settings = next(
            (d.spec for d in documents if isinstance(d.spec, SettingsSpec)), world.settings
        )
        self._named: dict[tuple[str, str, str], list[Document]] = defaultdict(list)
        self._scaled: set[tuple[str, Target]] = set()
        self._scheduled: set[tuple[str, Target]] = set()
        self.updated = {old.uid for d in documents if (old := self.existing(d))}
        self.pruned = {
            resource.uid: resource for resource in stack_members.pruned_by(world, documents)
        }
        """Resources that were removed from a stack's template. This apply deletes them."""
        self.replaced = self.updated | self.pruned.keys()
        self._schedules: dict[tuple[str, Target], dict[str, ScheduleSpec]] = defaultdict(dict)
        self._ingresses: dict[str, list[Document]] = defaultdict(list)
        self._stacks = {
            (each.namespace, *key): each.name
            for each in documents
            if isinstance(each.spec, StackSpec)
            for key in each.spec.keys
        }
        for document in documents:
            self._named[document.kind, document.namespace, document.name].append(document)
            if isinstance(document.spec, ScalerSpec) and not is_dry_run(document.annotations):
                self._scaled.add((document.namespace, document.spec.target))
            if isinstance(document.spec, IngressSpec):
                for host in index_hosts(document.spec):
                    self._ingresses[host].append(document)
            if isinstance(spec := document.spec, ScheduleSpec):
                self._schedules[document.namespace, spec.target][document.name] = spec
                if not is_dry_run(document.annotations):
                    self._scheduled.add((document.namespace, spec.target))

    def of(self, documents: Iterable[Document]) -> "Plan":
        return Plan(self.world, tuple(documents), self.now, self._is_fresh)

    def existing(self, document: Document) -> Resource | None:
        """The resource that this document updates."""
        return None if self._is_fresh(document) else find_live(self.world, document)

    def stack_of(self, document: Document) -> str | None:
        return self._stacks.get((document.namespace, *key_of(document)))

    def is_duplicate(self, document: Document) -> bool:
        same_name = self._named[document.kind, document.namespace, document.name]
        return sum(d.spec.name_scope == document.spec.name_scope for d in same_name) > 1

    def specs(self, namespace: str, target: Target) -> Iterator[object]:
        """The specs with this kind and name: first those being applied, then existing ones."""
        for document in self._named.get((target.kind, namespace, target.name), ()):
            yield document.spec
        for resource in self.world.named(Resource, target.kind, namespace, target.name):
            if resource.uid not in self.pruned:
                yield resource.spec

    def has_document_for(self, ref: Ref) -> bool:
        return bool(self._named.get((ref.kind, ref.namespace, ref.name)))

    def has(self, namespace: str, target: Target) -> bool:
        return any(True for _ in self.specs(namespace, target))

    def names(self, namespace: str, kind: str) -> list[str]:
        staying = (r for r in self.world.of_kind(Resource, kind) if r.uid not in self.pruned)
        in_world = (r.name for r in staying if r.namespace == namespace)
        return [*in_world, *(name for *key, name in self._named if key == [kind, namespace])]

    def not_found(self, namespace: str, used: Target) -> str:
        """The message for a reference to a resource that does not exist."""
        near = get_close_matches(used.name, self.names(namespace, used.kind), n=1)
        hint = f" (did you mean {near[0]}?)" if near else ""
        return f"there is no {used} in the namespace {namespace}, nor in these files{hint}"

    def is_autoscaled(self, workload: Resource) -> bool:
        in_file = (workload.namespace, Target(workload.kind, workload.name)) in self._scaled
        users = self.world.referrers(Scaler, workload)
        return in_file or any(not s.is_dry_run and s.uid not in self.replaced for s in users)

    def is_scheduled(self, workload: Resource) -> bool:
        in_file = (workload.namespace, Target(workload.kind, workload.name)) in self._scheduled
        users = self.world.referrers(Schedule, workload)
        return in_file or any(not s.dry_run and s.uid not in self.replaced for s in users)

    def ingresses(self, host: str) -> list[Document | Ingress]:
        """What `World.ingresses` would find after the apply."""
        staying = (each for each in self.world.ingresses(host) if each.uid not in self.replaced)
        return [*staying, *self._ingresses.get(host, ())]

    def schedules(self, namespace: str, target: Target) -> dict[str, ScheduleSpec]:
        """The scheduled actions that a target would have after the apply, by name."""
        named = self.world.referrers_by_name(Schedule, namespace, target)
        in_world = {each.name: each.spec for each in named if each.uid not in self.pruned}
        return in_world | self._schedules.get((namespace, target), {})
