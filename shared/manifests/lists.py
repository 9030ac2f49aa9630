"""A List, as `kubectl get` prints it or an API server sends it."""

from contextlib import suppress
from dataclasses import replace

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.struct_reader import dropped, read_struct, rules
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import AlreadyReported, Reader, items, read
from tidelog.shared.model.base import Value

_OWNED_KINDS = {"Job", "Pod", "ReplicaSet"}


class _List(Value):
    pass


rules(_List, others=dropped("apiVersion kind metadata items"))


def read_list(at: Place, reader: Reader[None]) -> None:
    """Read the items, skipping Pods, ReplicaSets and Jobs whose owner is also in the list.

    The owner creates those itself, so they would exist twice. If the owner is skipped,
    they would run with no controller.
    """
    read_struct(_List, at)
    members = (
        [_with_header(item, at) for item in read(at["items"], items)] if at["items"].given else []
    )
    owners = {
        (item["kind"].text, item["metadata"]["namespace"].text, item["metadata"]["name"].text)
        for item in members
    }
    for item in members:
        if item["kind"].text in _OWNED_KINDS and (owner := _listed_owner(item, owners)):
            name = quote(f"{item['kind'].text}/{item['metadata']['name'].text}")
            item["kind"].warn(f"{name} is skipped: its owner {quote(owner)} creates it")
        else:
            with suppress(AlreadyReported):
                read(item, reader)


def _with_header(item: Place, whole: Place) -> Place:
    """Add `kind` and `apiVersion`, which an API server omits from a DeploymentList's items."""
    kind, fields = whole["kind"].text.removesuffix("List"), item.node.value
    if not kind or not isinstance(fields, dict):
        return item
    header = {"kind": Node(kind, item.node.line), "apiVersion": whole["apiVersion"].node}
    return replace(item, node=replace(item.node, value=header | fields))


def _listed_owner(item: Place, owners: set[tuple[str, str, str]]) -> str | None:
    owner, namespace = item["metadata"]["ownerReferences"][0], item["metadata"]["namespace"].text
    kind, name = owner["kind"].text, owner["name"].text
    candidates = [(kind, name)]
    if kind == "ReplicaSet":
        # The list may have a Pod and its Deployment, but not the ReplicaSet between them.
        candidates += [(above, name.rpartition("-")[0]) for above in ("Deployment", "Rollout")]
    return next((f"{k}/{n}" for k, n in candidates if (k, namespace, n) in owners), None)
