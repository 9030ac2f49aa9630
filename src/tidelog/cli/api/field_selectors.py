"""`--field-selector`, over resources as `get -o json` shows them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import click

from tidelog.cli.client import Json
from tidelog.cli.terminal import Failure

_EVERY_KIND = {"metadata.name": "", "metadata.namespace": ""}
_OF_EVENTS = ("type", "reason", *(f"involvedObject.{k}" for k in ("kind", "name", "namespace")))
_FIELDS = {
    "Pod": {
        "status.phase": "",
        "status.podIP": "",
        "spec.nodeName": "",
        "spec.restartPolicy": "Always",
    },
    "Host": {"spec.unschedulable": "false"},
    "Namespace": {"status.phase": ""},
    "Secret": {"type": "Opaque"},
    "Service": {"spec.type": "ClusterIP"},
    "ReplicaSet": {"status.replicas": "0"},
    "Job": {"status.successful": "0"},
    "Event": dict.fromkeys((*_OF_EVENTS, "involvedObject.uid"), ""),
}
"""What can be selected, with its value when absent. With `!=`, a typo would match everything."""
_STORED_AS = {"status.successful": "status.succeeded"}


class _Requirement(NamedTuple):
    field: str
    equal: bool
    value: str

    def is_met_by(self, item: Json) -> bool:
        known = _EVERY_KIND | _FIELDS.get(item["kind"], {})
        if self.field not in known:
            raise Failure(
                f"{item['kind']} cannot be selected by {self.field}. It can by {', '.join(known)}."
            )
        *parents, name = _STORED_AS.get(self.field, self.field).split(".")
        for parent in parents:
            item = item.get(parent, {})
        found = item.get(name, known[self.field])
        text = found if isinstance(found, str) else str(found).lower()
        return (text == self.value) == self.equal


@dataclass(frozen=True)
class FieldSelector:
    requirements: tuple[_Requirement, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.requirements)

    def matches(self, item: Json) -> bool:
        return all([each.is_met_by(item) for each in self.requirements])  # noqa: C419 - check each


def _parse(_ctx: click.Context, _param: click.Parameter, given: tuple[str, ...]) -> FieldSelector:
    requirements = []
    for text in filter(None, ",".join(given).split(",")):
        if not (found := re.fullmatch(r" *([\w.]+) *(!=|==?) *([^=]*?) *", text)):
            raise click.BadParameter(f"{text!r} is not FIELD=VALUE or FIELD!=VALUE.")
        requirements.append(_Requirement(found[1], found[2] != "!=", found[3]))
    return FieldSelector(tuple(requirements))


field_selector = click.option(
    "--field-selector",
    "fields",
    multiple=True,
    callback=_parse,
    metavar="SELECTOR",
    help="Field selector, such as status.phase=Running.",
)


def as_kubernetes_event(event: Json) -> Json:
    """An event under the field names that kubectl's users select and sort by."""
    kind, _, name = event["resource"].partition("/")
    where, time = {"name": name, "namespace": event["namespace"]}, event["time"]
    return {
        "kind": "Event",
        "metadata": where | {"creationTimestamp": time},
        "involvedObject": where | {"kind": kind, "uid": event["uid"]},
        "type": "Warning" if event["warning"] else "Normal",
        "reason": event["type"],
        **dict.fromkeys(("firstTimestamp", "lastTimestamp", "eventTime"), time),
    }
