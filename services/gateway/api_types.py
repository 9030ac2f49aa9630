"""JSON types that several routes share. Clients must ignore fields that they don't know.

Views build plain dicts. A handler declares their type with `Annotated[Json, Shape]`. These class
names are public, as OpenAPI's schema names.
"""

from collections.abc import AsyncGenerator
from typing import Annotated, Any, Generic, Literal, NotRequired, TypedDict, TypeVar

from msgspec import Meta

from tidelog.shared.model.base import Cause, Labels

T = TypeVar("T")

Lines = AsyncGenerator[T, None]
Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]


class Place(TypedDict):
    """The log position and the time that a response describes."""

    position: int
    time: Time


class Items(Place, Generic[T]):
    items: list[T]


class Result(TypedDict):
    kind: str
    namespace: NotRequired[str]
    name: str
    result: str
    note: NotRequired[str]


class Outcome(TypedDict):
    """A command's results. Later reads include the log up to at least `position`."""

    results: list[Result]
    warnings: list[str]
    position: int


class Event(TypedDict):
    """An event. When read from the log, it also has the fields of its own type.

    `claimed` marks a cause that is only the name that a holder of the home's token gave.
    """

    position: int
    index: int
    time: Time
    service: str
    type: str
    resource: str
    namespace: str
    uid: str
    cause: Cause
    claimed: NotRequired[bool]
    message: str
    warning: bool


class Metadata(TypedDict):
    name: str
    namespace: NotRequired[str]
    uid: str
    generation: int
    creationTimestamp: Time
    labels: NotRequired[Labels]
    annotations: NotRequired[Labels]


class Object(TypedDict):
    """A resource in its manifest's field names, with its status."""

    apiVersion: str
    kind: str
    metadata: Metadata
    spec: NotRequired[dict[str, Any]]
    status: dict[str, Any]


class Row(TypedDict):
    """A resource as `get` shows it. `cells` are its columns, and `wide` those of `-o wide`."""

    kind: str
    namespace: str
    name: str
    uid: str
    labels: Labels
    cells: dict[str, str]
    wide: dict[str, str]


class Description(TypedDict):
    """A resource as `describe` shows it: lines of cells."""

    resource: str
    lines: list[list[str]]


class Step(TypedDict):
    """A canary's step. `failed` marks the one at which the rollout was aborted."""

    state: Literal["done", "skipped", "current", "waiting"]
    action: str
    failed: NotRequired[bool]


class RunSummary(TypedDict):
    name: str
    phase: str
    summary: str


class PodSummary(TypedDict):
    name: str
    status: str
    ready: bool


class Revision(TypedDict):
    revision: int
    changeCause: NotRequired[str]
    replicaSet: str
    role: Literal["stable", "new", "aborted", "old"]
    runs: list[str]
    replicas: int
    availableReplicas: int
    pods: list[PodSummary]


class Progress(TypedDict):
    """The progress of a Deployment or a Rollout. Weights are percentages."""

    kind: str
    namespace: str
    name: str
    phase: Literal["Progressing", "Paused", "Healthy", "Degraded"]
    message: str
    revision: int | None
    strategy: str
    setWeight: float
    actualWeight: float
    steps: list[Step]
    analysisRuns: list[RunSummary]
    revisions: list[Revision]


class ProblemDetails(TypedDict):
    """An error response, as in RFC 9457. Each error says where, what, and what to do."""

    title: str
    status: int
    detail: str
    errors: list[str]
    warnings: list[str]


class Break(TypedDict):
    """The last line of a stream that has failed."""

    problem: ProblemDetails
