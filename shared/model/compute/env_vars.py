"""A container's environment variables, and where their values come from."""

import re
from collections.abc import Mapping

from tidelog.shared.model.base import Value

_REFERENCE = re.compile(r"\$(?:\$|\(([^)]*)\))")


class NameRef(Value):
    name: str
    optional: bool = False


class KeyRef(Value):
    name: str
    key: str
    optional: bool = False


class FieldRef(Value):
    field_path: str


class ResourceFieldRef(Value):
    resource: str
    """Such as `limits.memory`."""
    container_name: str = ""
    divisor: str = "1"


class EnvSource(Value):
    config_map_key_ref: KeyRef | None = None
    secret_key_ref: KeyRef | None = None
    field_ref: FieldRef | None = None
    resource_field_ref: ResourceFieldRef | None = None


class EnvVar(Value):
    name: str
    value: str = ""
    value_from: EnvSource | None = None


class EnvFrom(Value):
    prefix: str = ""
    config_map_ref: NameRef | None = None
    secret_ref: NameRef | None = None


def expand(text: str, env: Mapping[str, str]) -> str:
    """`$(NAME)` gives the variable, an unknown name stays as written, and `$$` gives `$`."""
    return _REFERENCE.sub(lambda m: "$" if m[1] is None else env.get(m[1], m[0]), text)
