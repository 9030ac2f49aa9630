"""Tidelog's own health, in Prometheus' text format."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from tidelog.shared.config import METRICS
from tidelog.shared.model.problems.problem import Problem
from tidelog.shared.runtime.health import Health
from tidelog.shared.runtime.timings import BOUNDS, Timings
from tidelog.shared.version import VERSION

Sample = tuple[str, dict[str, str], float]
"""The suffix of the metric's name (such as `_bucket`), the labels, and the value."""


def exposition(
    end: int | None, services: Mapping[str, Health], problems: Sequence[Problem] = ()
) -> str:
    """`end` is the log's last position, or None if NATS is down. Unknown values are omitted."""
    lines = []
    for name, kind, about, samples in (*_families(end, services), *_problems(problems)):
        lines += [f"# HELP tidelog_{name} {about}", f"# TYPE tidelog_{name} {kind}"]
        for suffix, labels, value in samples:
            pairs = ",".join(
                f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items()
            )
            lines.append(f"tidelog_{name}{suffix}{f'{{{pairs}}}' if pairs else ''} {value}")
    return "\n".join(lines) + "\n"


def _families(
    end: int | None, services: Mapping[str, Health]
) -> Iterator[tuple[str, str, str, list[Sample]]]:
    def per_service(values: Mapping[str, float]) -> list[Sample]:
        return [("", {"service": name}, value) for name, value in values.items()]

    def unlabelled(value: float | None) -> list[Sample]:
        return [] if value is None else [("", {}, value)]

    responding = {
        name: health for name, health in services.items() if health.pid or health.position
    }
    ready = {name: int(health.ready) for name, health in services.items()}
    lags = {} if end is None else {n: max(0, end - h.position) for n, h in responding.items()}
    faults = {name: len(health.faults) for name, health in responding.items()}
    decisions = [
        s for name, health in responding.items() for s in _histogram(name, health.decisions)
    ]
    commits = [s for name, health in responding.items() for s in _histogram(name, health.commits)]
    details = services[METRICS].details
    counts = details.get("samples", {})
    yield "build_info", "gauge", "The gateway's version.", [("", {"version": VERSION}, 1)]
    yield "nats_up", "gauge", "Whether NATS answers.", unlabelled(int(end is not None))
    yield "log_position", "gauge", "The position of the latest commit.", unlabelled(end)
    yield "service_ready", "gauge", "Whether a service is ready.", per_service(ready)
    yield (
        "service_lag_commits",
        "gauge",
        "Commits that a service has yet to read.",
        per_service(lags),
    )
    yield "service_faults", "gauge", "Resources whose rule raises.", per_service(faults)
    yield "decision_seconds", "histogram", "The time that the rules take to decide.", decisions
    yield "commit_seconds", "histogram", "The time to store a decision and read it back.", commits
    yield "samples_accepted_total", "counter", "Samples stored.", unlabelled(counts.get("accepted"))
    yield (
        "samples_rejected_total",
        "counter",
        "Samples refused.",
        unlabelled(counts.get("rejected")),
    )
    yield "series", "gauge", "Live series.", unlabelled(details.get("series"))


def _problems(problems: Sequence[Problem]) -> Iterator[tuple[str, str, str, list[Sample]]]:
    # Two policies can share a name, and Prometheus rejects a page that repeats a series.
    series = {(str(p.resource), p.resource.namespace, p.reason, p.severity): None for p in problems}
    names = ("resource", "namespace", "reason", "severity")
    each: list[Sample] = [("", dict(zip(names, labels, strict=True)), 1) for labels in series]
    yield "problems", "gauge", "How many things are wrong.", [("", {}, len(problems))]
    yield "problem", "gauge", "One thing that is wrong.", each


def _histogram(service: str, timings: Timings | None) -> Iterator[Sample]:
    if timings:
        labels = {"service": service}
        for bound, count in zip((*BOUNDS, "+Inf"), accumulate(timings.counts), strict=True):
            yield "_bucket", labels | {"le": str(bound)}, count
        yield "_sum", labels, timings.seconds
        yield "_count", labels, sum(timings.counts)
