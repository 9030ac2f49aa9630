"""An AWS access key id is no secret. It says which namespace a client works in."""

import re

_KEY_ID = re.compile(r"tidelog(?:\.([a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?))?")


def key_id_for(namespace: str) -> str:
    return "tidelog" if namespace == "default" else f"tidelog.{namespace}"


def namespace_of(key_id: str) -> str | None:
    match = _KEY_ID.fullmatch(key_id)
    return (match[1] or "default") if match else None
