"""The tables of `get`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby

from tidelog.cli.client import Client, Json, Query
from tidelog.cli.terminal import GrowingTable, note, say, warn


def nothing_found(client: Client, query: Query, what: str = "resources") -> None:
    where = ""
    if not query["allNamespaces"]:
        where = f" in {query['namespace'] or client.own_namespace()} namespace"
    note(f"No {what} found{where}.")


@dataclass
class Listing:
    """Prints the gateway's rows: a table for each kind, to which more can be added."""

    output: str | None
    namespaces: bool
    labels: bool
    headers: bool
    prefixed: bool = False
    """Whether to print names as kind/name, as kubectl does when it lists several kinds."""
    label_columns: Sequence[str] = ()
    _tables: dict[str, GrowingTable] = field(default_factory=dict)

    def add(self, rows: Sequence[Json]) -> None:
        for kind, run in groupby(rows, key=lambda row: row["kind"]):
            if self.output == "name":
                for row in run:
                    say(f"{kind.lower()}/{row['name']}")
                continue
            lines = [self._cells(row) for row in run]
            if kind not in self._tables:
                if self._tables and self.headers:
                    say()
                self._tables[kind] = GrowingTable(list(lines[0]), headers=self.headers)
            self._tables[kind].add([list(line.values()) for line in lines])
        warn(f"{r['kind']}/{r['name']}: {fault}." for r in rows for fault in r.get("faults", ()))
        _warn_of_outdated_pods(rows)

    def _cells(self, row: Json) -> dict[str, str]:
        cells = {}
        if self.namespaces and (row["namespace"] or "name" not in row):
            cells["NAMESPACE"] = row["namespace"] or "<none>"
        if "name" in row:
            cells["NAME"] = f"{row['kind'].lower()}/{row['name']}" if self.prefixed else row["name"]
        cells |= row["cells"] | (row.get("wide", {}) if self.output == "wide" else {})
        for key in self.label_columns:
            # Trailing spaces keep apart columns with one title, as a label `name` and NAME are.
            title = key.rpartition("/")[2].upper()
            while title in cells:
                title += " "
            cells[title] = row.get("labels", {}).get(key, "")
        if self.labels and "labels" in row:
            listed = ",".join(f"{key}={value}" for key, value in sorted(row["labels"].items()))
            cells["LABELS"] = listed or "<none>"
        return cells


def _warn_of_outdated_pods(rows: Sequence[Json]) -> None:
    """A pod is named once, though its own row and its workload's both have it."""
    pods: dict[str, set[str]] = {}
    for row in rows:
        for message, names in row.get("outdated", {}).items():
            pods.setdefault(message, set()).update(names)
    if pods:
        from tidelog.shared.model.common.formatting import first_few

        warn(f"{first_few(sorted(names))} {message}." for message, names in pods.items())


def event_row(event: Json, now: str) -> Json:
    kind, _, name = event["resource"].partition("/")
    cells = {
        "LAST SEEN": time_ago(event["time"], now),
        "TYPE": "Warning" if event["warning"] else "Normal",
        "REASON": event["type"],
        "OBJECT": f"{kind.lower()}/{name}",
        "MESSAGE": event["message"],
    }
    return {"kind": "Event", "namespace": event["namespace"], "cells": cells}


def activity_row(activity: Json, now: str) -> Json:
    cells = {
        "AGE": time_ago(activity["time"], now),
        "GROUP": activity["group"].partition("/")[2],
        "ACTION": activity["action"],
        "POD": activity["pod"] or "<none>",
        "STATUS": activity["status"],
        # The first sentence repeats the action. With no pod it gives the obstacle, so keep it.
        "CAUSE": " ".join(activity["cause"][1 if activity["pod"] else 0 :]),
    }
    return {"kind": "Activity", "namespace": activity["namespace"], "cells": cells}


def time_ago(then: str, now: str) -> str:
    from tidelog.shared.model.common.formatting import age

    return age((datetime.fromisoformat(now) - datetime.fromisoformat(then)).total_seconds())
