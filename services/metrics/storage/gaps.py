"""How gaps are stored, and which series each one affects. Pure.

A gap is a sample of `tidelog/samples_lost`, whose two values are its start and its end. So it is
rolled up, exported and replayed like any other sample. It is dated at its end, so that any window
that it overlaps loads it, and it arrives at its start, so that a replay knows of it in time.
"""

import json
from collections.abc import Iterable
from functools import lru_cache
from math import floor
from typing import cast

from tidelog.services.metrics.series import Series, parse, series_of
from tidelog.services.metrics.storage.buckets import Bucket, Point
from tidelog.shared.messages.samples import (
    AGENT_NAMES,
    GAP_NAME,
    OWN_NAMESPACE,
    ROUTER_NAMES,
    is_built_in,
)
from tidelog.shared.model.base import Instant, Labels
from tidelog.shared.model.common.gaps import Gap, GapCause

GAP_PREFIX = f"{OWN_NAMESPACE}\n{GAP_NAME}\n"
_PUBLISHED = "published"

SILENCES: set[GapCause] = {"metrics", "router", "agent"}
"""Gaps in which samples were not taken, unlike those in which they were taken and then lost."""
_JITTER_SECONDS = 3
_TOLERATED_SHARE = 0.05


def gap_point(
    since: Instant, until: Instant, cause: GapCause, scope: Labels | None = None
) -> Point:
    """The gap covers each second that the span touches. With no scope, its cause decides it."""
    series = series_of(OWN_NAMESPACE, GAP_NAME, {"cause": cause, **(scope or {})}, None)
    first, last = floor(min(since, until)), floor(until)
    return Point(series, last, [(float(first), 1), (float(last + 1), 1)], first)


def metric_scope(namespace: str, name: str) -> Labels:
    return {"of": f"{namespace}/{name}"}


def published_scope(except_for: Iterable[tuple[str, str]]) -> Labels:
    """Every metric outside the built-in namespaces, except those of these namespaces and names."""
    exceptions = sorted(except_for)
    return {"of": _PUBLISHED} | ({"except": json.dumps(exceptions)} if exceptions else {})


def gap_of(series: Series, stored: Bucket) -> Gap:
    cause = cast("GapCause", _parse(series).dimensions["cause"])
    return Gap(int(stored.least), int(stored.greatest), cause)


def affects(gap: Series, watched: Series, *, by_selector: bool) -> bool:
    scope, series = _parse(gap).dimensions, _parse(watched)
    cause, built_in = scope["cause"], is_built_in(series.namespace)
    if cause == "limit" and not by_selector:
        return False  # A series that is watched by its exact name is never rejected.
    if "of" in scope:
        return _is_in_scope(scope, series.namespace, series.name)
    match cause:
        case "router":
            return built_in and series.name in ROUTER_NAMES
        case "agent":
            return built_in and series.name in AGENT_NAMES and _is_of_workload(scope, watched)
        case "metrics":
            return built_in and series.name not in ROUTER_NAMES | AGENT_NAMES
    return True


def is_jitter(gap: Gap) -> bool:
    """Whether a sender was only a moment late."""
    return gap.cause in SILENCES and gap.until - gap.since < _JITTER_SECONDS


def are_negligible(gaps: Iterable[Gap], start: int, period: int) -> bool:
    """Whether together they cover so little of a period that it can still be judged."""
    lost, counted_until = 0, start
    for gap in sorted(gaps, key=lambda gap: gap.since):
        since, until = max(gap.since, counted_until), min(gap.until, start + period)
        if since < until:
            lost, counted_until = lost + until - since, until
    return lost < period * _TOLERATED_SHARE


def _is_in_scope(scope: Labels, namespace: str, name: str) -> bool:
    if scope["of"] != _PUBLISHED:
        return scope["of"] == f"{namespace}/{name}"
    exceptions = json.loads(scope.get("except", "[]"))
    return not is_built_in(namespace) and [namespace, name] not in exceptions


def _is_of_workload(scope: Labels, watched: Series) -> bool:
    dimensions = _parse(watched).dimensions
    group = dimensions.get("AutoScalingGroupName")
    workload = f"AutoScalingGroup/{group}" if group else dimensions.get("workload")
    return (workload, dimensions.get("namespace")) == (scope["workload"], scope.get("namespace"))


_parse = lru_cache(maxsize=4096)(parse)
