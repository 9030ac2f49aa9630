"""Changed files, put in the place of what was really applied."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tidelog.services.registry.rules import RULES
from tidelog.shared.model.base import Instant, Resource, Target
from tidelog.shared.model.config.stack import StackSpec
from tidelog.shared.model.kinds import known_by
from tidelog.shared.model.log.answers import Refused, Remark
from tidelog.shared.model.log.inputs import Apply, Command, Delete, Document
from tidelog.shared.model.world import World

_WHO = "the proposal"
_Identity = tuple[str, str, str, Target | None]


def _identity(thing: Document | Resource) -> _Identity:
    return thing.kind, thing.namespace, thing.name, known_by(thing.spec)


class Proposal:
    """Each document takes effect at the start, or as soon after as it could have."""

    def __init__(
        self,
        documents: Sequence[Document],
        without: Sequence[tuple[str, Target]],
        applies: Sequence[Apply],
    ) -> None:
        self._given = list(documents)
        self._without = set(without)
        self._documents = {_identity(each): each for each in self._kept(documents)}
        self._to_come = {_identity(each) for command in applies for each in command.documents}
        self._waiting = dict(self._documents)
        self._refusal: list[Remark] = []

    @property
    def errors(self) -> list[Remark]:
        """Why some of it never took effect."""
        return self._refusal if self._waiting else []

    def opening(self, world: World) -> list[Command]:
        existing = {_identity(resource): resource for resource in world.resources.values()}
        for identity, document in list(self._waiting.items()):
            if (old := existing.get(identity)) and _is_as(document, old):
                del self._waiting[identity]
        self._to_come -= existing.keys()
        unwanted = tuple(each.ref for each in existing.values() if self._is_left_out(each))
        return [Delete(unwanted, id="proposal-without", who=_WHO)] * bool(unwanted)

    def instead_of(self, command: Apply | None, world: World, now: Instant) -> Apply:
        """The most that the registry would accept: with all that waits, or only with its own."""
        command = replace(command or Apply((), id="proposal", who=_WHO), after=world.position)
        recorded = self._kept(command.documents)
        self._to_come -= set(map(_identity, recorded))
        others = [each for key, each in self._waiting.items() if key not in self._to_come]
        changed = [d for d in others if world.named(Resource, d.kind, d.namespace, d.name)]
        refusals = []
        for more in (others, changed, []):
            documents = self._merged(recorded, more, world)
            attempt = replace(command, documents=documents, only_create=False)
            try:
                RULES.run(world, attempt, now)
            except Refused as refusal:
                refusals.append([self._placed(error, documents) for error in refusal.answer.errors])
                continue
            for document in documents:
                self._waiting.pop(_identity(document), None)
            break
        else:
            attempt = replace(command, documents=tuple(recorded))
        self._refusal = next(iter(refusals), self._refusal)
        return attempt

    def _merged(
        self, recorded: list[Document], more: list[Document], world: World
    ) -> tuple[Document, ...]:
        """The recorded keep their places, from which their uids are derived."""
        was = {_identity(each): each for each in recorded}
        merged = {key: self._documents.get(key, each) for key, each in was.items()}
        merged |= {_identity(each): each for each in more}
        # A stack loses whatever is not applied along with it.
        for key in [key for key in merged if key[0] == "Stack" and key in self._documents]:
            own = _members(merged[key])
            for gone in set(_members(was.get(key))).difference(own):
                merged.pop(gone, None)
            merged |= {each: self._documents[each] for each in own if each in self._documents}
        # A Secret's values scale nothing, and are not at hand.
        for key in [key for key in merged if key[0] == "Secret"]:
            if old := was.get(key) or next(iter(world.named(Resource, *key[:3])), None):
                merged[key] = replace(merged[key], spec=old.spec)
        return tuple(merged.values())

    def _kept(self, documents: Iterable[Document]) -> list[Document]:
        return [each for each in documents if not self._is_left_out(each)]

    def _is_left_out(self, thing: Document | Resource) -> bool:
        return (thing.namespace, Target(thing.kind, thing.name)) in self._without

    def _placed(self, remark: Remark, documents: Sequence[Document]) -> Remark:
        """By its document's place among those that were given."""
        if remark.document is None:
            return remark
        if (document := documents[remark.document]) in self._given:
            return replace(remark, document=self._given.index(document))
        return Remark(f"{document.kind}/{document.name}, as it was recorded: {remark.message}")


def _members(stack: Document | None) -> list[_Identity]:
    if not (stack and isinstance(stack.spec, StackSpec)):
        return []
    return [(each.kind, stack.namespace, each.name, each.target) for each in stack.spec.resources]


def _is_as(document: Document, resource: Resource) -> bool:
    """Applying it again would undo a change by hand, as nobody did."""

    def given(thing: Document | Resource) -> list[dict[str, str]]:
        marks = (thing.labels, thing.annotations)
        return [{k: v for k, v in m.items() if k not in resource.keys_by_hand} for m in marks]

    return document.spec == resource.spec and given(document) == given(resource)
