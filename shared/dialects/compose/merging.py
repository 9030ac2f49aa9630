"""How an override file, or a service that extends another, combines with its base."""

from dataclasses import replace

from tidelog.shared.dialects.compose.nodes import each_item, node_of, part_of
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import read, text

RESET, OVERRIDE = "!reset", "!override"
_REPLACED = {"command", "entrypoint", "test", "canary"}


def normalize(service: Place) -> None:
    """Rewrite in place each field that has two forms, so that the two can be merged."""
    for key, field in (("build", "context"), ("extends", "service")):
        if (at := service[key]).text:
            at.node.value = {field: replace(at.node, tag=None)}
    for at in (service["env_file"], service["tmpfs"]):
        if at.text:
            at.node.value = [replace(at.node, tag=None)]
    maps = [service[key] for key in ("environment", "labels", "depends_on", "networks")]
    maps += [service["build"][key] for key in ("args", "labels", "ssh", "additional_contexts")]
    for at in maps:
        if isinstance(at.node.value, list):
            pairs: dict[str, Node] = {}
            for item in each_item(replace(at, node=replace(at.node, tag=None))):
                key, equals, value = read(item, text).partition("=")
                pairs[key] = part_of(item, value if equals else None).node
            at.node.value = pairs


def merged(base: Node | None, over: Node, key: str = "") -> Node:
    """Maps merge and lists append. Later mounts and ports replace earlier ones when translated."""
    if base is None or base.tag == RESET or over.tag or key in _REPLACED:
        return over
    if isinstance(base.value, dict) and isinstance(over.value, dict):
        changed = {name: merged(base.value.get(name), n, name) for name, n in over.value.items()}
        return replace(over, value=base.value | changed)
    if isinstance(base.value, list) and isinstance(over.value, list):
        return replace(over, value=base.value + over.value)
    return base if over.value is None and not isinstance(base.value, str) else over


def without_tags(node: Node) -> Node:
    value = node.value
    if isinstance(value, dict):
        value = {key: without_tags(each) for key, each in value.items() if each.tag != RESET}
    elif isinstance(value, list):
        value = [without_tags(each) for each in value if each.tag != RESET]
    return replace(node, value=value, tag=None)


def size_of(node: Node) -> int:
    if isinstance(node.value, dict):
        return 2 + sum(len(key) + size_of(each) for key, each in node.value.items())
    if isinstance(node.value, list):
        return 2 + sum(map(size_of, node.value))
    return 1 + len(node.value or "")


def place_of(node: Node, within: Place) -> Place:
    own = node_of(replace(within, node=node))
    return Place(within.report, own.file, node, own.path)
