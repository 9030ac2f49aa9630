"""How tokens begin, and AWS access key ids. A key id is no secret: it selects a namespace."""

import re

TOKEN_PREFIX = "tidelog_"  # noqa: S105
"""Of a token that `tidelog token create` made."""

_KEY_ID = re.compile(r"tidelog(?:\.([a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?))?")


def key_id_for(namespace: str) -> str:
    return "tidelog" if namespace == "default" else f"tidelog.{namespace}"


def namespace_of(key_id: str) -> str | None:
    match = _KEY_ID.fullmatch(key_id)
    return (match[1] or "default") if match else None
