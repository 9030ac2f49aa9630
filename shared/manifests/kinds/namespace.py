"""Namespace."""

from typing import Self

from tidelog.shared.manifests.metadata import Body
from tidelog.shared.manifests.struct_reader import dropped, rules
from tidelog.shared.model.base import Value
from tidelog.shared.model.config.resources import (
    NamespaceSpec,
)


class _NamespaceFields(Value):
    pass


class Namespace(Body):
    spec: _NamespaceFields = _NamespaceFields()

    def to_spec(self) -> NamespaceSpec:
        return NamespaceSpec()

    @classmethod
    def from_spec(cls, spec: NamespaceSpec) -> Self:  # noqa: ARG003
        return cls()


rules(_NamespaceFields, others=dropped("finalizers"))
