"""The basic types of the model: references, event ids, specs and resources."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any, Protocol, Self, TypeVar, dataclass_transform

from msgspec import Struct, field
from msgspec.structs import replace

Instant = float
"""Seconds since the epoch."""

Seconds = float
Uid = str
Labels = dict[str, str]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value(Struct, frozen=True, omit_defaults=True, rename="camel", gc=False):
    """Immutable data. Defaults are left out when it is stored, so a default can never change.

    It cannot be part of a reference cycle, so the garbage collector need not track it.
    """


class Number(float):
    """A measurement. Unlike a plain float, it is stored faithfully when it is NaN or infinite."""


class Ref(Value):
    """A reference to a resource.

    Users identify it by kind, namespace and name, and events by uid.
    """

    kind: str
    namespace: str
    name: str
    uid: Uid

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class Target(Value):
    """A resource as a spec names it, in the spec's own namespace."""

    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class EventId(Value, order=True):
    position: int
    index: int


THIS_COMMIT = 0
"""A placeholder for the current commit's position, which is unknown until it is written."""

Cause = EventId | str
"""An earlier event or, at the start of a chain, who gave the command or made the observation."""


class Stamp(Value):
    """Where and when an event was written."""

    id: EventId
    time: Instant


class Spec(Value, tag=True, tag_field="type"):
    """What a user asked for."""

    @property
    def name_scope(self) -> Target | None:
        """The resource within which its name is unique, and with which it is deleted.

        None for most kinds, whose names are unique in the namespace.
        """
        return None

    def creation_message(self) -> str:
        return "Created."

    def update_message(self, changed_fields: tuple[str, ...]) -> str:
        return f"Updated: {', '.join(changed_fields)} changed."


class RuleFault(Value):
    """A service's rule raised an exception for this resource, so the service is not managing it."""

    writer: str
    input: str
    """The type of the input that the rule was handling."""
    error: str

    def __str__(self) -> str:
        return f"the {self.writer} service cannot reconcile it ({self.input}: {self.error})"


IndexKey = tuple[str | None, ...]
R = TypeVar("R", bound="Resource")


class Lookup(Protocol):
    """The queries of `World` that a resource may make while it is updated."""

    def children(self, cls: type[R], owner: Uid) -> list[R]: ...

    def referrers(self, cls: type[R], used: "Resource") -> list[R]: ...


class Resource(Value, kw_only=True):
    """A kind overrides `initial_status`, `update`, `update_children` and `uses` as it needs to."""

    ref: Ref
    created: Instant
    labels: Labels = {}
    annotations: Labels = {}
    owner: Ref | None = None
    spec: Any
    generation: int = 1
    applied: EventId
    """The event that gave it its current spec."""
    labelled_by: EventId | None = None
    keys_by_hand: tuple[str, ...] = ()
    """The keys set by `label` or `annotate`. Applying a file that lacks them keeps them."""
    because: EventId
    """The event that best explains its current state. `why` starts here."""
    faults: tuple[RuleFault, ...] = ()
    """At most one for each service."""

    @classmethod
    def create(cls, ref: Ref, spec: Spec, at: Stamp, **fields: Any) -> Self:
        """A new resource, as the event `at` creates it."""
        fields = cls.initial_status(spec, at) | fields
        return cls(ref=ref, created=at.time, spec=spec, applied=at.id, because=at.id, **fields)

    @classmethod
    def initial_status(cls, _spec: Any, _at: Stamp, /) -> dict[str, Any]:
        """The first values of the kind's own fields, where they depend on the spec or the event."""
        return {}

    def update(self, spec: Any, _changed: tuple[str, ...], at: Stamp, _world: Lookup, /) -> Self:
        """The resource with a new spec, which differs from the old one in the `changed` fields."""
        generation = self.generation + 1
        return replace(self, spec=spec, generation=generation, applied=at.id, because=at.id)

    def update_children(self, _spec: Any, _world: Lookup, /) -> Iterable["Resource"]:
        """The children that a new spec changes in place, as they are afterwards."""
        return ()

    @property
    def uid(self) -> Uid:
        return self.ref.uid

    @property
    def kind(self) -> str:
        return self.ref.kind

    @property
    def namespace(self) -> str:
        return self.ref.namespace

    @property
    def name(self) -> str:
        return self.ref.name

    def index_keys(self) -> list[IndexKey]:
        """The keys under which the world indexes it, so that no rule has to scan."""
        ref = self.ref
        keys: list[IndexKey] = [
            ("kind", ref.kind),
            ("owner", self.owner.uid) if self.owner else ("ownerless", ref.kind, ref.namespace),
        ]
        if uses := self.uses():
            keys.extend(("uses", used.kind, ref.namespace, used.name) for used in uses)
        return keys

    def index_keys_may_differ(self, old: Any) -> bool:
        """Whether anything that `index_keys` reads has changed. Override the two together.

        Most events change only a status. Without this check, replay misses its floor in
        benchmarks/replay.py.
        """
        return self.spec is not old.spec or self.owner is not old.owner

    def uses(self) -> tuple[Target, ...]:
        """The resources that its spec refers to."""
        return ()


def edit_labels(labels: Labels, changes: Mapping[str, str | None]) -> Labels:
    """Set labels or annotations. A value of None removes one."""
    return {key: value for key, value in {**labels, **changes}.items() if value is not None}


def derive_uid(*parts: object) -> Uid:
    """A uid that looks random, and comes out the same when a decision is replayed."""
    return blake2b(repr(parts).encode(), digest_size=8).hexdigest()


_NO_VOWELS = "bcdfghjklmnpqrstvwxz2456789"


def name_suffix(uid: Uid, length: int) -> str:
    """Characters for a generated name. As in Kubernetes, no vowels, to avoid offensive words."""
    number, characters = int(uid, 16), []
    for _ in range(length):
        number, digit = divmod(number, len(_NO_VOWELS))
        characters.append(_NO_VOWELS[digit])
    return "".join(characters)
