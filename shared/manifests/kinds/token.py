"""Token. It is shown without its hashes, and is created only by `tidelog token create`."""

from typing import Self

from tidelog.shared.manifests.metadata import Body
from tidelog.shared.model.base import Value
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.config.token import Role, TokenSpec


class _TokenFields(Value):
    role: Role
    namespace: str = ""
    expires: str = ""


class Token(Body):
    spec: _TokenFields

    @classmethod
    def from_spec(cls, spec: TokenSpec) -> Self:
        expires = timestamp(spec.expires) if spec.expires else ""
        return cls(_TokenFields(spec.role, spec.namespace, expires))
