"""Who sent a request: its role, the namespace that it is confined to, and its name in the log."""

from dataclasses import dataclass
from typing import Self, TypeVar

from msgspec import Struct, structs

from tidelog.services.gateway.http.errors import Forbidden
from tidelog.shared.manifests.diagnostics import quote
from tidelog.shared.messages.samples import is_built_in
from tidelog.shared.model.base import Ref, Resource, Target
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.config.token import Role, Token
from tidelog.shared.model.world import World

S = TypeVar("S", bound=Struct)

_LIMITS: dict[Role | None, str] = {
    "read": "can only read",
    "metrics": "can only publish metrics",
    "deploy": "can only deploy and read",
}


@dataclass(frozen=True)
class Caller:
    role: Role | None = None
    """None on a public route."""
    token: Token | None = None
    """None for the home's own two tokens, which are not in the log."""

    @classmethod
    def holding(cls, token: Token) -> Self:
        return cls(token.spec.role, token)

    def __str__(self) -> str:
        return f"the token {self.token.name}" if self.token else "this token"

    @property
    def namespace(self) -> str:
        """Empty if it is not confined to one."""
        return self.token.spec.namespace if self.token else ""

    @property
    def uid(self) -> str:
        return self.token.uid if self.token else ""

    def sees(self, namespace: str | None) -> bool:
        """A confined caller sees nothing that is outside namespaces, such as hosts and tokens."""
        return self.namespace in {"", namespace}

    def visible_rows(self, page: S) -> S:
        """A page with only the rows that it sees. A row that names no namespace is left out."""
        if not self.namespace:
            return page
        lists = {
            field: [row for row in rows if self.sees(_namespace_of_row(row))]
            for field, rows in structs.asdict(page).items()
            if isinstance(rows, list)
        }
        return structs.replace(page, **lists)

    def sees_series(self, world: World, series: SeriesName) -> bool:
        return not self.namespace or namespace_of(world, series) in {"", self.namespace}

    def require_series(self, world: World, series: SeriesName) -> None:
        if not self.sees_series(world, series):
            raise Forbidden(
                f"{self} is for the namespace {self.namespace}, and {series} is a metric of "
                f"the namespace {namespace_of(world, series)}."
            )

    def require_namespace(self, namespace: str | None) -> None:
        """None stands for all of them."""
        if not self.sees(namespace):
            asked = f"the namespace {quote(namespace)}" if namespace else "anything outside it"
            raise Forbidden(
                f"{self} is for the namespace {self.namespace}, and not for {asked}. "
                f"Ask with -n {self.namespace}, or use another token."
            )

    def refusal(self) -> Forbidden:
        where = f" in the namespace {self.namespace}" if self.namespace else ""
        return Forbidden(f"{self} {_LIMITS.get(self.role, 'can do nothing')}{where}.")

    def log_name(self, client: str) -> str:
        """Who the log names, for a client that the gateway describes."""
        return f"token {self.token.name}, for {client}" if self.token else client

    def command_id(self, key: str) -> str:
        """Each token has its own idempotency keys, so it cannot get or preempt another's answer."""
        return f"{self.uid} {key}" if self.token else key


def _namespace_of_row(row: object) -> str | None:
    fields = structs.asdict(row) if isinstance(row, Struct) else row
    if not isinstance(fields, dict):
        return None
    ref = fields.get("ref") or fields.get("resource")
    return ref.namespace if isinstance(ref, Ref) else fields.get("namespace")


def namespace_of(world: World, series: SeriesName) -> str:
    """The namespace whose data a series is, or "" for a published series that all of them share."""
    if is_built_in(series.namespace):
        return series.dimensions.get("namespace", "default")
    named = world.find(Resource, "", Target("Namespace", series.namespace))
    if named and named.name != "default":
        return named.name
    return series.dimensions.get("namespace", "")
