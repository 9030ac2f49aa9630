"""ForecastScaling against a default HPA at equal pod-hours, on six public traces.

Both run in the simulator, from cold, with 1 to 200 pods that take 120 s to start. The policy runs
once, with its defaults. The HPA's target is swept until two runs lie on either side of the
policy's pod-hours, and its figures are interpolated between them. The results are the same on any
machine. The traces come from the folder in TIDELOG_REFERENCE.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from math import ceil
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import NamedTuple

from benchmarks.common import Figure
from tests.support import documents as d
from tests.support.paths import ROOT
from tidelog.local.home.logs import log_only_errors
from tidelog.services.replay.simulation.demand import WorkloadName
from tidelog.services.replay.simulation.simulate import Scenario, simulate
from tidelog.services.replay.simulation.traces import Hints, Trace, read_trace
from tidelog.shared.model.base import Target
from tidelog.shared.model.scaling.metric_targets import MetricTarget

TRACES = Path(os.environ.get("TIDELOG_REFERENCE") or ROOT.parent / "shared") / "files/traces"
POD_CAPACITIES = {
    "ms_mongo_01": 356,
    "ms_ingress_03": 15_500,
    "nasa_http": 6.91,
    "ms_mongo_04": 6.77,
    "Twitter_volume_AAPL": 33.1,
    "azure_function_126": 3.33,
}
"""Each makes its trace's 99.5th percentile 30 pods."""
WEB = WorkloadName("default", Target("Deployment", "web"))
START_DELAY, MOST_PODS, MOST_SECONDS = 120, 200, 14 * 86400
CLOSE_ENOUGH = 0.06
"""How far apart the two runs that are interpolated may be, as a share of the pod-hours."""
LEAST_RATIO = 0.05
"""In the mean, a smaller ratio counts as this, so that no one trace decides it."""


class Run(NamedTuple):
    pod_hours: float
    short: float
    starts: float
    actions: float
    target: float
    """An HPA's, as a share of a pod's capacity."""


def trace_named(name):
    trace = read_trace((TRACES / f"{name}.csv").read_bytes(), Hints())
    end = min(trace.end, trace.rows[0][0] + MOST_SECONDS)
    return Trace([row for row in trace.rows if row[0] < end], end, [])


def run(trace, capacity, target=None):
    """With no target, under ForecastScaling."""
    scaler = d.forecast_policy(capacity=str(capacity), max_replicas=MOST_PODS)
    if target:
        metric = MetricTarget("Pods", "requests_per_second", "AverageValue", capacity * target)
        scaler = d.hpa(metric, maximum=MOST_PODS)
    web = d.deployment(max(1, ceil(trace.rows[0][1] / capacity)))
    outcome = simulate([web, scaler], Scenario(trace, WEB, capacity, START_DELAY), lambda _: None)
    summary, starts = outcome.summary, sum(max(0, a.new - a.old) for a in outcome.activities)
    return Run(summary.pod_hours, summary.under_timeshare, starts, summary.scaling_actions, target)


def hpa_at(pod_hours, trace, capacity):
    """Pod-hours are roughly inverse to the target. Each try aims just past those wanted."""
    least = fmean(load for _, load in trace.rows) / capacity * (trace.end - trace.rows[0][0]) / 3600
    runs, target = [], min(0.95, 1.15 * least / pod_hours)
    for _ in range(12):
        runs.append(run(trace, capacity, round(target, 3)))
        below = max((each for each in runs if each.pod_hours <= pod_hours), default=None)
        above = min((each for each in runs if each.pod_hours > pod_hours), default=None)
        if below and above and above.pod_hours - below.pod_hours <= CLOSE_ENOUGH * pod_hours:
            share = (pod_hours - below.pod_hours) / (above.pod_hours - below.pod_hours)
            return Run(*(a + share * (b - a) for a, b in zip(below, above, strict=True)))
        nearest = min(runs, key=lambda each: abs(each.pod_hours - pod_hours))
        aim = pod_hours * (0.98 if nearest.pod_hours > pod_hours else 1.02)
        target = nearest.target * nearest.pod_hours / aim
        if below and above:
            share = (aim - below.pod_hours) / (above.pod_hours - below.pod_hours)
            target = 1 / (1 / below.target + share * (1 / above.target - 1 / below.target))
    raise RuntimeError(f"no target gives {pod_hours:.0f} pod-hours: {runs}")


def compare(name):
    log_only_errors()
    trace, capacity = trace_named(name), POD_CAPACITIES[name]
    ours = run(trace, capacity)
    return ours, hpa_at(ours.pod_hours, trace, capacity)


def measure():
    if not TRACES.is_dir():
        print(f"  Skipped: there is no {TRACES}.")
        return
    pairs = []
    with ProcessPoolExecutor() as pool:
        for name, (ours, hpa) in zip(
            POD_CAPACITIES, pool.map(compare, POD_CAPACITIES), strict=True
        ):
            pairs.append((ours, hpa))
            yield Figure(f"{name}: pod-hours", ours.pod_hours)
            yield Figure("  the HPA's target", 100 * hpa.target, "%")
            yield Figure("  time short", 100 * ours.short, "%", at_most=1.3)
            yield Figure("  time short under the HPA", 100 * hpa.short, "%")
            yield Figure("  time short, over the HPA's", ours.short / hpa.short)
            yield Figure("  pod starts, over the HPA's", ours.starts / hpa.starts)
            yield Figure("  scaling actions, over the HPA's", ours.actions / hpa.actions)
    for what, field, most in (
        ("time short", "short", 0.5),
        ("pod starts", "starts", 1),
        ("scaling actions", "actions", 1.5),
    ):
        ratios = (max(LEAST_RATIO, getattr(a, field) / getattr(b, field)) for a, b in pairs)
        yield Figure(f"{what} over the HPA's, geometric mean", geometric_mean(ratios), at_most=most)
