"""A List, as `kubectl get` prints it or an API server sends it."""

from contextlib import suppress
from dataclasses import replace

from tidelog.shared.manifests.diagnostics import Place, quote
from tidelog.shared.manifests.struct_reader import quiet, read_struct, rules
from tidelog.shared.manifests.syntax import Node
from tidelog.shared.manifests.values import Reader, Reported, items, read
from tidelog.shared.model.base import Value

_MADE = {"Pod", "ReplicaSet"}


class _List(Value):
    pass


rules(_List, others=quiet("apiVersion kind metadata items"))


def read_list(at: Place, reader: Reader[None]) -> None:
    """Read each item but those that another item makes.

    They would exist twice or, if their maker is skipped as a Job is, run with nothing in charge.
    """
    read_struct(_List, at)
    members = [_typed(item, at) for item in read(at["items"], items)] if at["items"].given else []
    owners = {
        (item["kind"].text, item["metadata"]["namespace"].text, item["metadata"]["name"].text)
        for item in members
    }
    for item in members:
        if item["kind"].text in _MADE and (owner := _maker(item, owners)):
            name = quote(f"{item['kind'].text}/{item['metadata']['name'].text}")
            item["kind"].warn(f"{name} is skipped: it is for {quote(owner)} to make")
        else:
            with suppress(Reported):
                read(item, reader)


def _typed(item: Place, whole: Place) -> Place:
    """A server leaves the kind out of the items of a DeploymentList."""
    kind, fields = whole["kind"].text.removesuffix("List"), item.node.value
    if not kind or not isinstance(fields, dict):
        return item
    header = {"kind": Node(kind, item.node.line), "apiVersion": whole["apiVersion"].node}
    return replace(item, node=replace(item.node, value=header | fields))


def _maker(item: Place, owners: set[tuple[str, str, str]]) -> str | None:
    owner, namespace = item["metadata"]["ownerReferences"][0], item["metadata"]["namespace"].text
    kind, name = owner["kind"].text, owner["name"].text
    candidates = [(kind, name)]
    if kind == "ReplicaSet":
        # The list may have a pod and its Deployment, without the set that lies between them.
        candidates += [(above, name.rpartition("-")[0]) for above in ("Deployment", "Rollout")]
    return next((f"{k}/{n}" for k, n in candidates if (k, namespace, n) in owners), None)
