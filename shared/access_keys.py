"""AWS access key ids. A key id is not a secret: it selects the namespace that a client uses."""

import re

_KEY_ID = re.compile(r"tidelog(?:\.([a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?))?")


def key_id_for(namespace: str) -> str:
    return "tidelog" if namespace == "default" else f"tidelog.{namespace}"


def namespace_of(key_id: str) -> str | None:
    match = _KEY_ID.fullmatch(key_id)
    return (match[1] or "default") if match else None
