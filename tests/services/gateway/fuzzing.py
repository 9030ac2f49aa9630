"""schemathesis loads this, to read streams, to end them, and to ask about things that exist."""

import json
import os
import random

import schemathesis

KNOWN = json.loads(os.environ["KNOWN"])
PLAIN = bool(os.environ["PLAIN"])
"""Send only what a route requires, with the first of the known values."""
_NARROWING = (
    "namespace",
    "allNamespaces",
    "selector",
    "target",
    "type",
    "service",
    "stack",
    "without",
)


@schemathesis.deserializer("application/x-ndjson")
def lines(_, response):
    return [json.loads(line) for line in response.content.splitlines() if line]


@schemathesis.hook
def before_call(_, case, __):
    """Most valid requests are aimed at what exists. The same request always fares the same."""
    case.query = case.query or {}
    query, valid = case.query, case.meta and case.meta.generation.mode.is_positive
    chance = random.Random(ascii(query))
    if not isinstance(query, dict):
        return
    if PLAIN:
        for optional in (each.name for each in case.operation.query if not each.is_required):
            query.pop(optional, None)
    if valid and (PLAIN or len(query) < 3 or chance.random() < 0.7):
        _aim(case, KNOWN["*"] | KNOWN.get(case.operation.path.rpartition("/")[2], {}), chance)
    if {"follow", "watch"} & set(query) and _is_timeout(query.get("timeout", 0)):
        query["timeout"] = 0.02


def _aim(case, known, chance):
    takes = {each.name: each.definition["schema"] for each in case.operation.query}
    for name in _NARROWING:
        case.query.pop(name, None)
    for name, values in known.items():
        value = values[0] if PLAIN else chance.choice(values)
        if value is None:
            case.query.pop(name, None)
        elif name == "body":
            if case.method.upper() == "POST":
                form = "yaml" if "kind" in value else "json"
                case.body, case.media_type = value, f"application/{form}"
        elif name in (case.path_parameters or ()):
            case.path_parameters[name] = value
        elif name in case.query or (name in takes and name in {"resource", "replicas", "stack"}):
            case.query[name] = [value] if takes[name].get("type") == "array" else value


def _is_timeout(value):
    try:
        return 0 <= float(value[0] if isinstance(value, list) and value else value) <= 86400
    except (TypeError, ValueError, OverflowError):
        return False
