import re
import time
from contextlib import closing
from typing import NamedTuple

import click

from tidelog.cli import arguments, options
from tidelog.cli.client import Client, Json, Query
from tidelog.cli.output.templates import JsonPath, as_text
from tidelog.cli.terminal import Failure, say

_LONGEST_WATCH_SECONDS = 3600
_RETRY_SECONDS = 0.25
_STATUSES = {"true", "false", "unknown"}
_LISTED_WHILE_TRUE = {
    "Job": ("Suspended", "SuccessCriteriaMet", "Complete", "FailureTarget", "Failed"),
    **dict.fromkeys(
        ("ReplicaSet", "AutoScalingGroup", "StatefulSet", "Deployment", "Rollout"),
        ("ReplicaFailure",),
    ),
}
"""The conditions that a kind lists only while they are true."""
_LISTED_LATER = {
    **dict.fromkeys(
        ("HorizontalPodAutoscaler", "ScalingPolicy"),
        ("AbleToScale", "ScalingActive", "ScalingLimited"),
    ),
    **dict.fromkeys(("Service", "Ingress"), ("Listening",)),
}
"""The conditions that a new resource may not list yet. All others are always listed."""


class _WaitFailed(Failure):
    """Unlike a lost connection, this is not retried."""


class _Condition(NamedTuple):
    name: str
    status: str

    def is_met_by(self, item: Json) -> bool:
        wanted = (self.name.lower(), self.status.lower())
        return any((c["type"].lower(), c["status"].lower()) == wanted for c in _conditions(item))

    def __str__(self) -> str:
        return f"{self.name}={self.status}"


class _FieldCondition(_Condition):
    """`name` is a JSONPath, and `status` the value to wait for. With none, any will do."""

    def is_met_by(self, item: Json) -> bool:
        try:
            found = [as_text(value) for value in JsonPath(self.name).find(item)]
        except Failure:  # A list is still too short.
            return False
        return set(found) == {self.status} if self.status else bool(found)


def _parse_for(_ctx: click.Context, _param: click.Parameter, text: str) -> _Condition | None:
    if text.lower() == "delete":
        return None
    form, _, condition = text.partition("=")
    if form == "jsonpath" and (found := re.fullmatch(r"(\{.+\}|[^{=]+)(?:=(.+))?", condition)):
        try:
            return _FieldCondition(JsonPath(found[1]).text, found[2] or "")
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from None
    name, sign, status = condition.partition("=")
    if form != "condition" or not name or (sign and status.lower() not in _STATUSES):
        raise click.BadParameter("write condition=NAME[=False], jsonpath={PATH}=VALUE, or delete.")
    return _Condition(name, status or "True")


@click.command(cls=options.Verb)
@options.resources("KIND/NAME...")
@click.option(
    "--for",
    "condition",
    required=True,
    callback=_parse_for,
    metavar="condition=NAME|delete",
    help="What to wait for. Write condition=NAME=False for a condition to be false, "
    "or jsonpath={PATH}=VALUE for a field.",
)
@options.selector
@options.timeout("30s", "How long to wait.")
@options.namespace
def wait(
    *,
    words: tuple[str, ...],
    condition: _Condition | None,
    selector: str | None,
    timeout: float,
    namespace: str | None,
) -> None:
    """Wait until resources have a condition, or are deleted.

    Exits with 1 at the timeout, and at once if the condition can no longer come: when a Job or a
    pod has ended without it, the resource is deleted, or its kind has no such condition.

    \b
    Examples:
      tidelog wait job/migrate --for condition=Complete --timeout 10m
      tidelog wait deploy/web --for condition=Available
      tidelog wait pods -l app=web --for delete
    """
    client, deadline = Client(), time.monotonic() + timeout
    resources = arguments.terms(words) if selector else arguments.named(words)
    query: Query = {"resource": resources, "selector": selector, "namespace": namespace}
    found = client.get("resources", {**query, "ignoreNotFound": condition is None})["items"]
    if condition:
        _check_possible(found, condition)
    waiting = {_uid(item): item for item in found}
    _update(waiting, {"items": found, "gone": [], "whole": True}, condition)

    def watch() -> Query:
        if (left := deadline - time.monotonic()) <= 0:
            raise _timed_out(waiting, condition, timeout)
        seconds = min(left, _LONGEST_WATCH_SECONDS)
        return {**query, "watch": True, "ignoreNotFound": True, "timeout": seconds}

    # A watch, unlike polling, sees the last state of a Job that is deleted as soon as it ends.
    while waiting:
        try:
            with closing(client.stream("resources", watch, retry_forever=False)) as changes:
                for batch in changes:
                    if not _update(waiting, batch, condition):
                        return
        except _WaitFailed:
            raise
        except Failure:
            # Jobs and pods outlive a restart of Tidelog, so wait for it to answer again.
            client.poll("resources", {**query, "ignoreNotFound": True}, until=deadline)
            time.sleep(_RETRY_SECONDS)


def _check_possible(items: list[Json], wanted: _Condition) -> None:
    if not items:
        raise Failure("no resource matches, so there is nothing to wait for.")
    for item in items:
        if reason := _why_impossible(item, wanted):
            raise Failure(f"{_name(item)} will never have {wanted}: {reason}.")


def _why_impossible(item: Json, wanted: _Condition) -> str:
    if isinstance(wanted, _FieldCondition):
        return ""
    kind, name = item["kind"], wanted.name.lower()
    while_true = _LISTED_WHILE_TRUE.get(kind, ())
    names = {
        *(each["type"] for each in _conditions(item)),
        *while_true,
        *_LISTED_LATER.get(kind, ()),
    }
    if not names:
        return "its kind has no conditions. Only --for delete works"
    if name not in map(str.lower, names):
        return f"its conditions are {', '.join(sorted(names))}"
    if name in map(str.lower, while_true) and wanted.status.lower() != "true":
        return "that condition is listed only while it is true"
    return ""


def _update(waiting: dict[str, Json], batch: Json, condition: _Condition | None) -> int:
    """Take the resources that are done out of `waiting`, and return how many remain."""
    present = {_uid(item): item for item in batch["items"]}
    gone = {_uid(item): item for item in batch["gone"]}
    for uid in list(waiting):
        item = waiting[uid] = present.get(uid) or gone.get(uid) or waiting[uid]
        deleted = uid not in present and (uid in gone or batch["whole"])
        if condition.is_met_by(item) if condition else deleted:
            say(f"{_name(item)} {'condition met' if condition else 'deleted'}")
            del waiting[uid]
        elif condition and (reason := _why_too_late(item, condition, deleted=deleted)):
            raise _WaitFailed(f"{_name(item)} will never have {condition}: {reason}.")
    return len(waiting)


def _why_too_late(item: Json, wanted: _Condition, *, deleted: bool) -> str:
    """Why the resource can no longer get the condition, or "" if it still can."""
    if item["kind"] == "Job":
        true = {each["type"]: each for each in _conditions(item) if each["status"] == "True"}
        failure = true.get("FailureTarget")
        if failure and ("Failed" in true or wanted.name.lower() != "failed"):
            return f"it has failed ({failure['reason']}: {failure['message']})"
        if "Complete" in true:
            return "it is Complete"
    if item["kind"] == "Pod" and item["status"]["phase"] in {"Succeeded", "Failed"}:
        return f"it has {item['status']['phase'].lower()}"
    return "it was deleted" if deleted else ""


def _timed_out(waiting: dict[str, Json], condition: _Condition | None, timeout: float) -> Failure:
    def state(item: Json) -> str:
        if condition is None:
            return f"{_name(item)} still exists"
        has = ", ".join(f"{each['type']}={each['status']}" for each in _conditions(item))
        return f"{_name(item)} does not have {condition}. It has {has or 'no conditions'}"

    return _WaitFailed(*(f"after {timeout:g}s, {state(item)}." for item in waiting.values()))


def _conditions(item: Json) -> list[Json]:
    conditions: list[Json] = item.get("status", {}).get("conditions", [])
    return conditions


def _uid(item: Json) -> str:
    return str(item["metadata"]["uid"])


def _name(item: Json) -> str:
    return f"{item['kind'].lower()}/{item['metadata']['name']}"
