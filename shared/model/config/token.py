"""A Token: a named credential for the API, with a role. The token itself is stored nowhere."""

from typing import Literal

from tidelog.shared.model.base import Instant, Resource, Spec
from tidelog.shared.model.common.formatting import timestamp

Role = Literal["read", "metrics", "deploy", "admin"]


class TokenSpec(Spec):
    role: Role
    hash: str
    """The token's SHA-256."""
    aws_hash: str
    """The hash that AWS's signatures are checked with. It could also sign, so it is encrypted."""
    namespace: str = ""
    """The one namespace that it is confined to, if any."""
    expires: Instant | None = None

    def has_expired(self, now: Instant) -> bool:
        return self.expires is not None and self.expires <= now

    def creation_message(self) -> str:
        where = f" in the namespace {self.namespace}" if self.namespace else ""
        until = f", until {timestamp(self.expires)}" if self.expires else ""
        return f"Created with the role {self.role}{where}{until}."


class Token(Resource, kw_only=True):
    spec: TokenSpec
