"""`simulate` on two public traces with a row a minute, against 0.1.0.

An HPA keeps 1 to 200 pods at 70% of their CPU, and they take 120 s to start. Both versions run the
first two days, since two weeks take 0.1.0 many minutes; TIDELOG_DAYS sets another number. Each time
is the command's CPU time, less that for two rows, which is its start-up. This version then runs
two weeks, under the HPA and under ForecastScaling. The traces come from TIDELOG_REFERENCE.
"""

import json
import os
import tempfile
from pathlib import Path

from benchmarks.against_release import RELEASE, Sides, is_same, timed
from benchmarks.common import Figure
from benchmarks.forecast import MOST_PODS, POD_CAPACITIES, START_DELAY, TRACES
from tests.support.paths import ROOT

DAYS = float(os.environ.get("TIDELOG_DAYS", "2"))
*WORKLOAD, HPA = (ROOT / "examples/busy-web.yaml").read_text().split("---\n")


def hpa():
    return HPA.replace("maxReplicas: 20", f"maxReplicas: {MOST_PODS}").replace(": 60", ": 70")


def forecast(capacity):
    spec = {
        "target": {"kind": "Deployment", "name": "web"},
        "policyType": "ForecastScaling",
        "maxReplicas": MOST_PODS,
        "forecastConfiguration": {"metric": "requests_per_second", "podCapacity": capacity},
    }
    kind = {"apiVersion": "tidelog/v1", "kind": "ScalingPolicy"}
    return json.dumps(kind | {"metadata": {"name": "web"}, "spec": spec})


def simulate(environ, scratch, name, scaler, rows):
    manifests, trace = Path(scratch, "web.yaml"), Path(scratch, "trace.csv")
    manifests.write_text("---\n".join([*WORKLOAD, scaler]))
    lines = (TRACES / f"{name}.csv").read_text().splitlines(keepends=True)
    trace.write_text("".join(lines[: 1 + round(rows)]))
    load = ("--demand", "deploy/web", "--pod-capacity", POD_CAPACITIES[name])
    files = ("-f", manifests, "--trace", trace)
    return timed(environ, "simulate", *files, *load, "--start-delay", f"{START_DELAY}s")


def measure():
    if not TRACES.is_dir():
        print(f"  Skipped: there is no {TRACES}.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        sides = Sides(scratch)
        for name in ("nasa_http", "ms_mongo_01"):
            old, new = (
                simulate(side, scratch, name, hpa(), DAYS * 1440).less(
                    simulate(side, scratch, name, hpa(), 2)
                )
                for side in (sides.release, sides.now)
            )
            yield Figure(f"{name}, {DAYS:g} days: {RELEASE}", old.cpu, "s")
            yield Figure("  this version", new.cpu, "s")
            yield Figure("  times as fast", old.cpu / new.cpu, at_least=10)
            yield Figure("  the same results", int(is_same(old.result, new.result)), at_least=1)
        for name in ("nasa_http", "ms_mongo_01"):
            behind, ahead = (
                simulate(sides.now, scratch, name, scaler, 14 * 1440).cpu
                for scaler in (hpa(), forecast(POD_CAPACITIES[name]))
            )
            yield Figure(f"{name}, two weeks: the HPA", behind, "s")
            yield Figure("  ForecastScaling", ahead, "s")
            yield Figure("  over the HPA's time", ahead / behind, at_most=1)
