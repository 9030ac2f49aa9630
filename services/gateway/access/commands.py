"""Authorizes commands. The HTTP API and the AWS API both send theirs through here."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tidelog.services.gateway.access.caller import Caller
from tidelog.services.gateway.access.resources import Privileged
from tidelog.services.gateway.access.specs import Context, annotation_privileges, structs_in
from tidelog.services.gateway.state import State
from tidelog.services.registry import stack_members
from tidelog.services.registry.plan import Finding
from tidelog.shared.model.base import Ref, Resource, Target
from tidelog.shared.model.compute.pod_template import PodTemplate
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.document import Document
from tidelog.shared.model.log import inputs
from tidelog.shared.model.log.answers import Answer, Refused, Remark
from tidelog.shared.model.log.inputs import Command
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.workloads.stateful_set import StatefulSet
from tidelog.shared.model.world import World
from tidelog.shared.rules.documents import find_live
from tidelog.shared.rules.releases.history import last_good, releases_of, rollback_target
from tidelog.shared.runtime.client import send_command

_MAX_ERRORS = 20


async def send_as(state: State, caller: Caller, command: Command) -> Answer:
    """Send a command if the caller's role allows it. If not, the answer is `forbidden`."""
    state.require_valid(caller)
    if errors := refusals(state.replica.world, caller, command, state.own_ports):
        return Answer(errors=errors, failure="forbidden")
    return await send_command(state.backend.bus, command)


def refusals(
    world: World, caller: Caller, command: Command, own_ports: frozenset[int] = frozenset()
) -> tuple[Remark, ...]:
    if caller.role == "admin":
        return ()
    if caller.role != "deploy" or not (check := _CHECKS.get(type(command))):
        return (Remark(str(caller.refusal())),)
    documents = getattr(command, "documents", ())
    checker = _Checker(caller, Context(world, caller.namespace, own_ports, documents))
    return tuple(dict.fromkeys(check(checker, command)))[:_MAX_ERRORS]


class _Checker:
    """The rules of the role `deploy`."""

    def __init__(self, caller: Caller, context: Context) -> None:
        self._caller, self._context = caller, context
        self._world, self._privileged = context.world, Privileged(context)

    def apply(self, command: inputs.Apply | inputs.Deploy) -> Iterator[Remark]:
        for index, document in enumerate(command.documents):
            for field, message in self._check_document(document):
                yield Remark(message, index, field)
        for pruned in stack_members.pruned_by(self._world, command.documents):
            yield from self._check_change(pruned.ref)

    def deploy(self, command: inputs.Deploy) -> Iterator[Remark]:
        yield from self.apply(command)
        for each in command.documents:
            if each.kind == "Stack" and isinstance(stack := find_live(self._world, each), Stack):
                yield from self._ways_back(stack)

    def rollback(self, command: inputs.Rollback) -> Iterator[Remark]:
        yield from self._check_change(command.resource)
        if stack := self._world.get(Stack, command.resource.uid):
            yield from self._ways_back(stack)
            with suppress(Refused):  # The registry says that there is no such release.
                target = rollback_target(releases_of(self._world, stack), command.to)
                yield from self._check_release(target, target.spec.documents, "go back to")
                for pruned in stack_members.pruned_by(self._world, target.spec.documents):
                    yield from self._check_change(pruned.ref)

    def _ways_back(self, stack: Stack) -> Iterator[Remark]:
        """A release that fails restores the last good one, and what unfinished ones replaced."""
        releases = releases_of(self._world, stack)
        if good := last_good(releases):
            yield from self._check_release(
                good, good.spec.documents, "start a release that may restore"
            )
        for each in releases:
            if not each.finished:
                yield from self._check_release(each, each.spec.documents, "interrupt")
                yield from self._check_release(each, each.spec.adopted, "interrupt")

    def _check_release(
        self, release: Release, documents: tuple[Document, ...], action: str
    ) -> Iterator[Remark]:
        checker = _Checker(self._caller, replace(self._context, documents=documents))
        for document in documents:
            if any(checker._check_document(document)):
                yield Remark(
                    f"{self._caller} may not {action} release {release.number}, as it may not "
                    f"apply its {document.kind}/{document.name}. Ask an admin."
                )

    def delete(self, command: inputs.Delete) -> Iterator[Remark]:
        for ref in command.resources:
            yield from self._check_change(ref)
            if stack := self._world.get(Stack, ref.uid):
                for member in stack_members.deleted_with(self._world, stack):
                    yield from self._check_change(member.ref)

    def label(self, command: inputs.Label) -> Iterator[Remark]:
        yield from self._check_change(command.resource)
        yield from (
            Remark(f"{self._may_not_ask(w)}.") for w in annotation_privileges(command.annotations)
        )

    def start_refresh(self, command: inputs.StartRefresh) -> Iterator[Remark]:
        yield from self._check_change(command.resource)
        for _, what in self._privileged.in_spec(command.launch_template):
            yield Remark(f"{self._may_not_ask(what)}.")

    def undo(self, command: inputs.Undo) -> Iterator[Remark]:
        """With no number, every revision is checked: the registry picks one only later."""
        yield from self._check_change(command.resource)
        for number, template in self._revisions(command.resource):
            if command.to_revision in {None, 0, number}:
                for _, what in self._privileged.in_spec(template):
                    yield Remark(
                        f"revision {number} has {what}, so {self._caller} may not go back to it. "
                        "Name another with --to-revision."
                    )

    def change_one(self, command: Any) -> Iterator[Remark]:
        return self._check_change(command.resource)

    def _check_document(self, document: Document) -> Iterator[Finding]:
        own = self._caller.namespace
        if (document.kind, document.name) != ("Namespace", own) and document.namespace != own:
            yield (
                "metadata",
                self._outside(Target(document.kind, document.name), document.namespace),
            )
            return
        old = find_live(self._world, document)
        if old and _changes_nothing(old, document):
            return
        asked = [
            *self._privileged.in_spec(document.spec),
            *(("metadata.annotations", w) for w in annotation_privileges(document.annotations)),
        ]
        for field, what in asked:
            # A Pod's manifest has its template at the top.
            at = field.removeprefix("spec.template.") if document.kind == "Pod" else field
            yield at, self._may_not_ask(what)
        if old and not asked and (why := self._privileged.why_protected(old)):
            yield "metadata.name", self._may_not_change(old, why)
        target = Target(document.kind, document.name)
        if not old and (reader := self._privileged.reader_of(target)):
            yield "metadata.name", f"the privileged {reader.ref} would use it. Ask an admin"

    def _check_change(self, ref: Ref) -> Iterator[Remark]:
        if ref.namespace != self._caller.namespace:
            yield Remark(f"{self._outside(ref, ref.namespace)}.")
        elif (found := self._world.resources.get(ref.uid)) and (
            why := self._privileged.why_protected(found)
        ):
            yield Remark(f"{self._may_not_change(found, why)}.")

    def _revisions(self, ref: Ref) -> Iterator[tuple[int, PodTemplate | None]]:
        if stateful_set := self._world.get(StatefulSet, ref.uid):
            yield from ((each.number, each.template) for each in stateful_set.revisions)
        for group in self._world.children(Group, ref.uid):
            yield group.revision.number if group.revision else 0, group.spec.template

    def _outside(self, what: object, namespace: str) -> str:
        where = f"is in the namespace {namespace}" if namespace else "belongs to no namespace"
        return f"{what} {where}, and {self._caller} is only for {self._caller.namespace}"

    def _may_not_ask(self, what: str) -> str:
        return f"{self._caller} may not ask for {what}. Remove it, or ask an admin"

    def _may_not_change(self, resource: Resource, why: str) -> str:
        return f"{resource.ref} {why}, so {self._caller} may not change it. Ask an admin"


def _changes_nothing(old: Resource, document: Document) -> bool:
    """Files may repeat what an admin applied, except a pod template: a release may run it."""
    same = (old.spec, old.labels, old.annotations)
    if same != (document.spec, document.labels, document.annotations):
        return False
    parts = structs_in(document.spec, allowed_only=False)
    return not any(isinstance(part, PodTemplate) for _, part in parts)


_CHANGE_ONE = (
    *(inputs.Abort, inputs.Pause, inputs.Promote, inputs.Restart, inputs.Retry, inputs.SetImage),
    *(inputs.Execute, inputs.Scale, inputs.SetAlarmState),
    *(inputs.Protect, inputs.SetHealth, inputs.Terminate, inputs.CancelRefresh),
)
_CHECKS: dict[type[Command], Callable[[_Checker, Any], Iterable[Remark]]] = {
    inputs.Apply: _Checker.apply,
    inputs.Deploy: _Checker.deploy,
    inputs.Rollback: _Checker.rollback,
    inputs.Delete: _Checker.delete,
    inputs.Label: _Checker.label,
    inputs.Undo: _Checker.undo,
    inputs.StartRefresh: _Checker.start_refresh,
    **dict.fromkeys(_CHANGE_ONE, _Checker.change_one),
}
"""The commands that `deploy` may send."""
