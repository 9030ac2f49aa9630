"""Changed files, put in the place of what was really applied."""

from collections.abc import Sequence

from msgspec.structs import replace

from tidelog.services.registry.rules import RULES
from tidelog.shared.manifests import Manifests
from tidelog.shared.model.answers import Refused, Remark
from tidelog.shared.model.base import Instant, Resource, Target
from tidelog.shared.model.inputs import Apply, Command, Delete, Document
from tidelog.shared.model.kinds import known_by
from tidelog.shared.model.world import World

_WHO = "the proposal"
_Identity = tuple[str, str, str, Target | None]


def _identity(thing: Document | Resource) -> _Identity:
    return thing.kind, thing.namespace, thing.name, known_by(thing.spec)


class Proposal:
    """Each document takes effect at the start, or as soon after as it could have."""

    def __init__(
        self, manifests: Manifests, without: Sequence[tuple[str, Target]], applies: Sequence[Apply]
    ) -> None:
        self._manifests = manifests
        self._without = set(without)
        # A Secret's values scale nothing, and are not at hand.
        self._documents = {_identity(d): d for d in manifests.documents if d.kind != "Secret"}
        self._to_come = {_identity(d) for command in applies for d in command.documents}
        self._waiting = dict(self._documents)
        self._refusal: list[str] = []

    @property
    def errors(self) -> list[str]:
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
        command = command or Apply((), id="proposal", who=_WHO)
        recorded = [each for each in command.documents if not self._is_left_out(each)]
        own = [self._documents.get(_identity(each), each) for each in recorded]
        taken = set(map(_identity, own))
        self._to_come -= taken
        others = [d for key, d in self._waiting.items() if key not in taken | self._to_come]
        changed = [d for d in others if world.named(Resource, d.kind, d.namespace, d.name)]
        refusals = []
        for documents in (own + others, own + changed, own):
            attempt = replace(command, documents=tuple(documents), only_create=False)
            try:
                RULES.run(world, attempt, now)
            except Refused as refusal:
                refusals.append([self._locate(error, documents) for error in refusal.answer.errors])
                continue
            for document in documents:
                self._waiting.pop(_identity(document), None)
            break
        else:
            attempt = replace(command, documents=tuple(recorded))
        self._refusal = next(iter(refusals), self._refusal)
        return attempt

    def _is_left_out(self, thing: Document | Resource) -> bool:
        return (thing.namespace, Target(thing.kind, thing.name)) in self._without

    def _locate(self, remark: Remark, documents: list[Document]) -> str:
        if remark.document is None:
            return remark.message
        document, own = documents[remark.document], self._manifests.documents
        if document in own:
            return self._manifests.locate(replace(remark, document=own.index(document)))
        return f"{document.kind}/{document.name}, as it was recorded: {remark.message}"


def _is_as(document: Document, resource: Resource) -> bool:
    """Applying it again would undo a change by hand, as nobody did."""

    def given(thing: Document | Resource) -> list[dict[str, str]]:
        marks = (thing.labels, thing.annotations)
        return [{k: v for k, v in m.items() if k not in resource.keys_by_hand} for m in marks]

    return document.spec == resource.spec and given(document) == given(resource)
