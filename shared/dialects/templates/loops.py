"""Fn::ForEach, which repeats a section's entries for each item of a list."""

import re
from dataclasses import replace

from tidelog.shared.dialects.templates.evaluation import Budget, arguments
from tidelog.shared.dialects.templates.template import Template
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import AlreadyReported, items, read, text

_FORM = "[name, [item, ...], {Key${name}: value}]"


def expand_loops(template: Template, at: Place) -> dict[str, Place]:
    """A section's entries, with each Fn::ForEach replaced by the entries that it generates."""
    found: dict[str, Place] = {}
    for key, place in template.section(at).items():
        if key == "Fn::Transform":
            place.warn("is ignored: only AWS can run a macro, so what it would add is missing")
        elif key.startswith("Fn::ForEach::"):
            name, over, body = read(place, lambda loop: arguments(loop, _FORM, 3))
            listed = template.resolve(over)
            if template.stack.missing:
                raise AlreadyReported
            for item in read(listed, items):
                node = _filled(body.node, read(name, text), read(item, text), template.budget)
                for made, entry in expand_loops(template, replace(at, node=node)).items():
                    if found.setdefault(made, entry) is not entry:
                        entry.error(
                            f"is generated twice. Put the loop's name into it, as in {_FORM}"
                        )
        else:
            found[key] = place
    return found


def _filled(node: Node, name: str, item: str, budget: Budget) -> Node:
    def fill(words: str) -> str:
        budget.spend(len(words) + len(item) * words.count(f"{{{name}}}"))
        bare = re.sub(r"[^A-Za-z0-9]", "", item) if f"&{{{name}}}" in words else ""
        return words.replace(f"${{{name}}}", item).replace(f"&{{{name}}}", bare)

    budget.spend(0)
    value = node.value
    is_long_ref = isinstance(value, dict) and "Ref" in value and value["Ref"].value == name
    if is_long_ref or (node.tag == "!Ref" and value == name):
        return Node(item, node.line, quoted=True)
    if isinstance(value, dict):
        value = {fill(key): _filled(each, name, item, budget) for key, each in value.items()}
    elif isinstance(value, list):
        value = [_filled(each, name, item, budget) for each in value]
    elif value:
        value = fill(value)
    return replace(node, value=value)
