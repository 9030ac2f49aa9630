"""Reads and writes the resources of one namespace, on behalf of one AWS API call."""

import secrets
from collections.abc import Callable, Iterable
from http import HTTPStatus
from itertools import count
from typing import TypeVar

from tidelog.services.gateway.access.caller import Caller
from tidelog.services.gateway.access.commands import send_as
from tidelog.services.gateway.aws.documents import as_aws_message, aws_name
from tidelog.services.gateway.aws.errors import AwsError, ValidationError
from tidelog.services.gateway.http.idempotency import Sender
from tidelog.services.gateway.state import State
from tidelog.services.registry.plan import Plan
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.model.base import Instant, Resource, Target
from tidelog.shared.model.common.arns import local_name
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.answers import Answer
from tidelog.shared.model.log.inputs import Apply, Command
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World

R = TypeVar("R", bound=Resource)

GROUP = "AutoScalingGroup"
_ATTEMPTS = 20


class Account:
    def __init__(
        self, state: State, caller: Caller, namespace: str, region: str, who: str, call_id: str
    ) -> None:
        """A client's retries share a `call_id`, so that its commands take effect only once."""
        self.state = state
        self.caller = caller
        self.namespace = namespace
        self.region = region
        self._who = who
        self._ids = (f"aws-{call_id}-{number}" for number in count())

    @property
    def world(self) -> World:
        return self.state.replica.world

    @property
    def now(self) -> Instant:
        return self.state.backend.clock()

    @property
    def default_zone(self) -> str:
        """On AWS every group and instance has a zone. This is shown for one that has none."""
        return f"{self.region}a"

    def all(self, cls: type[R], kind: str, names: Iterable[str] = ()) -> list[R]:
        """List a kind, or only the given names. As on AWS, an unknown name is not an error."""
        wanted = set(map(local_name, names))
        found = (each for each in self.world.of_kind(cls, kind) if each.namespace == self.namespace)
        return [each for each in found if not wanted or each.name in wanted]

    def find(self, cls: type[R], kind: str, name: str, group: Group | None = None) -> R | None:
        """Pass `group` for a policy or a schedule, whose name is unique only within its group."""
        target = group and Target(GROUP, group.name)
        named = self.world.named(cls, kind, self.namespace, local_name(name))
        return next((each for each in named if each.spec.name_scope == target), None)

    def get(self, cls: type[R], kind: str, name: str, group: Group | None = None) -> R:
        if found := self.find(cls, kind, name, group):
            return found
        where = f" in the group {aws_name(group)}" if group else ""
        raise ValidationError(f"{kind} name not found - there is no {quote(name)}{where}.")

    def group(self, name: str) -> Group:
        return self.get(Group, GROUP, name)

    def of_groups(self, cls: type[R], name: str | None) -> list[R]:
        """The policies or schedules of one group, or of all groups if `name` is None."""
        groups = [self.group(name)] if name else self.all(Group, GROUP)
        return [each for group in groups for each in self.world.referrers(cls, group)]

    def require_absent(self, kind: str, name: str) -> None:
        if self.find(Resource, kind, name):
            raise AwsError("AlreadyExists", f"The {kind} {quote(name)} already exists.")

    def name_of(self, kind: str, name: str) -> str:
        """The AWS name of a resource, given its name in Tidelog."""
        found = self.world.find(Resource, self.namespace, Target(kind, name))
        return aws_name(found) if found else name

    def sender(self) -> Sender:
        return Sender(id=next(self._ids), who=self._who, after=self.world.position, claimed=False)

    async def attempt(self, command: Command) -> Answer:
        """Send a command, and wait until `world` reflects it. A refusal is returned, not raised."""
        answer = await send_as(self.state, self.caller, command)
        if answer.failure == "forbidden":
            raise AwsError("AccessDenied", error_message(answer), HTTPStatus.FORBIDDEN)
        if answer.failure == "fault":
            raise AwsError(
                "InternalFailure", error_message(answer), HTTPStatus.INTERNAL_SERVER_ERROR
            )
        await self.state.world()
        return answer

    async def send(self, command: Command, code: str = "ValidationError") -> None:
        answer = await self.attempt(command)
        if answer.errors:
            raise AwsError(code, error_message(answer))

    async def write(self, make: Callable[[], Document]) -> None:
        """Apply the document that `make` builds from the current state. Retries on a conflict."""
        for _ in range(_ATTEMPTS):
            document = make()
            before = self._version(document)
            # Each attempt is a new command, and repeating a write is harmless.
            sender = Sender(
                id=secrets.token_hex(16), who=self._who, after=self.world.position, claimed=False
            )
            command = Apply((document,), only_create=not before, amend=bool(before), **sender)
            answer = await self.attempt(command)
            if not answer.errors:
                return
            if self._version(document) == before:
                raise ValidationError(error_message(answer))
        message = "Too many other calls are changing it. Try again."
        raise AwsError("ResourceContention", message, HTTPStatus.INTERNAL_SERVER_ERROR)

    def _version(self, document: Document) -> object:
        old = Plan(self.world, (), self.now).existing(document)
        return old and (old.applied, old.labelled_by)


def error_message(answer: Answer) -> str:
    return " ".join(as_aws_message(each.field, each.message) for each in answer.errors)
