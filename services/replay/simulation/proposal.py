"""Substitutes a what-if's manifests for those that were really applied."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tidelog.services.registry.rules import RULES
from tidelog.shared.model.base import Instant, Resource, Target
from tidelog.shared.model.config.stack import StackSpec
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.answers import Refused, Remark
from tidelog.shared.model.log.inputs import Apply, Command, Delete, Deploy
from tidelog.shared.model.world import World
from tidelog.shared.rules.pinning import pinned

_WHO = "the proposal"
_Identity = tuple[str, str, str, Target | None]


def _identity(thing: Document | Resource) -> _Identity:
    return thing.kind, thing.namespace, thing.name, thing.spec.name_scope


class Proposal:
    """Each document takes effect at the start, or as soon as the registry accepts it."""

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
        """Why some documents never took effect."""
        return self._refusal if self._waiting else []

    def initial_commands(self, world: World) -> list[Command]:
        """Delete what the proposal leaves out, and note which documents change nothing."""
        existing = {_identity(resource): resource for resource in world.resources.values()}
        for identity, document in list(self._waiting.items()):
            if (old := existing.get(identity)) and _is_unchanged(document, old):
                del self._waiting[identity]
        self._to_come -= existing.keys()
        unwanted = tuple(each.ref for each in existing.values() if self._is_left_out(each))
        return [Delete(unwanted, id="proposal-without", who=_WHO)] if unwanted else []

    def instead_of(self, command: Apply | None, world: World, now: Instant) -> Apply:
        """Rewrite a recorded apply, adding as many waiting documents as the registry accepts."""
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
                refusals.append(
                    [self._with_document_index(error, documents) for error in refusal.answer.errors]
                )
                continue
            for document in documents:
                self._waiting.pop(_identity(document), None)
            break
        else:
            attempt = replace(command, documents=tuple(recorded))
        if refusals:
            self._refusal = refusals[0]
        return attempt

    def in_release(self, command: Deploy) -> Deploy:
        """Rewrite a recorded deploy, which would otherwise undo the proposal."""
        documents = (
            each
            if each.kind in {"Secret", "Stack"}
            else pinned(self._documents.get(_identity(each), each))
            for each in self._kept(command.documents)
        )
        return replace(command, documents=tuple(documents))

    def _merged(
        self, recorded: list[Document], more: list[Document], world: World
    ) -> tuple[Document, ...]:
        """Recorded documents keep their indexes, because uids are derived from them."""
        was = {_identity(each): each for each in recorded}
        merged = {key: self._documents.get(key, each) for key, each in was.items()}
        merged |= {_identity(each): each for each in more}
        # Applying a stack deletes the members that are left out, so include them all.
        for key in [key for key in merged if key[0] == "Stack" and key in self._documents]:
            own = _members(merged[key])
            for gone in set(_members(was.get(key))).difference(own):
                merged.pop(gone, None)
            merged |= {each: self._documents[each] for each in own if each in self._documents}
        # A Secret's values are not available here, and do not affect scaling.
        for key in [key for key in merged if key[0] == "Secret"]:
            if old := was.get(key) or next(iter(world.named(Resource, *key[:3])), None):
                merged[key] = replace(merged[key], spec=old.spec)
        # Jobs are not run either, so a change to one, which an apply would refuse, is dropped.
        for key in [key for key in merged if key[0] == "Job"]:
            for job in world.named(Resource, *key[:3]):
                merged[key] = replace(merged[key], spec=job.spec)
        return tuple(merged.values())

    def _kept(self, documents: Iterable[Document]) -> list[Document]:
        return [each for each in documents if not self._is_left_out(each)]

    def _is_left_out(self, thing: Document | Resource) -> bool:
        return (thing.namespace, Target(thing.kind, thing.name)) in self._without

    def _with_document_index(self, remark: Remark, documents: Sequence[Document]) -> Remark:
        """Make an error point to the document's index among the proposed ones."""
        if remark.document is None:
            return remark
        if (document := documents[remark.document]) in self._given:
            return replace(remark, document=self._given.index(document))
        return Remark(f"{document.kind}/{document.name}, as it was recorded: {remark.message}")


def _members(stack: Document | None) -> list[_Identity]:
    if not (stack and isinstance(stack.spec, StackSpec)):
        return []
    return [(each.kind, stack.namespace, each.name, each.target) for each in stack.spec.resources]


def _is_unchanged(document: Document, resource: Resource) -> bool:
    """Such a document is not applied again, as that would undo manual changes."""

    def given(thing: Document | Resource) -> list[dict[str, str]]:
        marks = (thing.labels, thing.annotations)
        return [{k: v for k, v in m.items() if k not in resource.keys_by_hand} for m in marks]

    return document.spec == resource.spec and given(document) == given(resource)
