"""How gaps are stored, and which series each one affects. Pure.

A gap is a sample of `tidelog/samples_lost`, whose two values are its start and its end. So it is
rolled up, exported and replayed like any other sample. It is dated at its end, so that any window
that it overlaps loads it, and it arrives at its start, so that a replay knows of it in time.
"""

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
from tidelog.shared.model.base import Instant, Labels, Seconds
from tidelog.shared.model.common.gaps import Gap, GapCause

GAP_PREFIX = f"{OWN_NAMESPACE}\n{GAP_NAME}\n"
PUBLISHED = {"of": "published"}
"""The scope of every metric outside the built-in namespaces."""

SILENCES: set[GapCause] = {"metrics", "router", "agent"}
"""Gaps in which samples were not taken, unlike those in which they were taken and then lost."""
_JITTER_SHARE = 0.05


def gap_point(
    since: Instant, until: Instant, cause: GapCause, scope: Labels | None = None
) -> Point:
    """The gap covers each second that the span touches. With no scope, its cause decides it."""
    series = series_of(OWN_NAMESPACE, GAP_NAME, {"cause": cause, **(scope or {})}, None)
    first, last = floor(min(since, until)), floor(until)
    return Point(series, last, [(float(first), 1), (float(last + 1), 1)], first)


def metric_scope(namespace: str, name: str) -> Labels:
    return {"of": f"{namespace}/{name}"}


def gap_of(series: Series, stored: Bucket) -> Gap:
    cause = cast("GapCause", _parse(series).dimensions["cause"])
    return Gap(int(stored.least), int(stored.greatest), cause)


def affects(gap: Series, watched: Series, *, by_selector: bool) -> bool:
    scope, series = _parse(gap).dimensions, _parse(watched)
    cause, built_in = scope["cause"], is_built_in(series.namespace)
    if cause == "limit" and not by_selector:
        return False  # A series that is watched by its exact name is never rejected.
    if of := scope.get("of"):
        return not built_in if of == PUBLISHED["of"] else of == f"{series.namespace}/{series.name}"
    match cause:
        case "router":
            return built_in and series.name in ROUTER_NAMES
        case "agent":
            return built_in and series.name in AGENT_NAMES and _is_of_workload(scope, watched)
        case "metrics":
            return built_in and series.name not in ROUTER_NAMES | AGENT_NAMES
    return True


def is_jitter(gap: Gap, period: Seconds) -> bool:
    """A sender that was a moment late must not leave a long period unjudged."""
    return gap.cause in SILENCES and gap.until - gap.since < period * _JITTER_SHARE


def _is_of_workload(scope: Labels, watched: Series) -> bool:
    dimensions = _parse(watched).dimensions
    group = dimensions.get("AutoScalingGroupName")
    workload = f"AutoScalingGroup/{group}" if group else dimensions.get("workload")
    return (workload, dimensions.get("namespace")) == (scope["workload"], scope.get("namespace"))


_parse = lru_cache(maxsize=4096)(parse)
