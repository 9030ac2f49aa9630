"""What the gateway shows of a resource. Each kind has a subclass of `View` in `kinds/`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from tidelog.services.gateway.views.page import Page
from tidelog.services.replay.history import History
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.base import Instant, Labels, Resource
from tidelog.shared.model.document import Document
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.world import World

R = TypeVar("R", bound=Resource)

Json = dict[str, Any]
Cells = dict[str, object]
"""A row's values, by column title."""


class Finding(NamedTuple):
    """One line of what `why` says about a resource's current state."""

    about: Resource
    reason: str
    """One word, for scripts."""
    message: str
    obstacle: bool = True
    """Whether it blocks something. If not, it is only for information."""

    def as_json(self) -> Json:
        return {
            "resource": str(self.about.ref),
            "reason": self.reason,
            "message": self.message,
            "obstacle": self.obstacle,
        }


class View(ABC, Generic[R]):
    """One resource at one time. What all kinds share, such as name and age, is added by callers.

    A kind must give its `status`, `row` and `page`. The other methods are optional.
    """

    has_activities: ClassVar[bool] = False
    """Whether `describe` lists its scaling activities."""
    has_state_history: ClassVar[bool] = False
    """Whether `describe` lists its changes of state."""

    def __init__(self, world: World, resource: R, now: Instant) -> None:
        self.world = world
        self.resource = resource
        self.now = now

    @abstractmethod
    def status(self) -> Json:
        """The `status` of `get -o json`."""

    @abstractmethod
    def row(self) -> tuple[Cells, Cells]:
        """The columns of `get`, and those that `-o wide` adds."""

    @abstractmethod
    def page(self) -> Page:
        """The lines of `describe`, between the metadata and the events."""

    def why_not(self, history: History) -> Iterator[Finding]:
        """What keeps it from scaling, or from becoming ready."""
        return iter(())

    @staticmethod
    def scalers(_world: World, _resource: R, /) -> list[Scaler]:
        """The autoscalers and policies that `why` also reports on."""
        return []

    def manifest(self) -> Json:
        """The resource as it was applied. A read-only kind has no manifest, so it builds one."""
        resource = self.resource
        document = Document(resource.kind, resource.namespace, resource.name, resource.spec)
        return to_manifest(document)

    def live_spec(self) -> Json:
        """Fields of `spec` that can change after `apply`, such as `replicas`."""
        return {}

    def extra_metadata(self) -> Json:
        return {}

    def annotations(self) -> Labels:
        """The user's annotations, and any that Tidelog adds."""
        return self.resource.annotations

    @staticmethod
    def labels(resource: R) -> Labels:
        """The user's labels, and any that Tidelog adds. Selectors match these."""
        return resource.labels

    @staticmethod
    def dependents(_world: World, _resource: R, /) -> Sequence[Resource]:
        """Resources besides its owners that a watch sends again when this one changes."""
        return ()


def condition(kind: str, is_true: bool | None, reason: str = "", message: str = "") -> Json:
    status = "Unknown" if is_true is None else str(is_true)
    return without_blanks({"type": kind, "status": status, "reason": reason, "message": message})


def without_blanks(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}
