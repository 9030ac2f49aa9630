"""Fourteen days of five-minute rows, simulated under an HPA of 1 to 20 pods.

The trace is a load balancer's request counts, from the folder in TIDELOG_REFERENCE. Without that
it is a generated one of the same length, about as jumpy.
"""

import math
import os
import random
import tempfile
import time
from pathlib import Path

from benchmarks.common import Figure
from tests.support.tidelog import Tidelog

ROOT = Path(__file__).parent.parent
TRACE = "files/traces/elb_request_count_8c0756.csv"
ROWS, ROW_SECONDS, PEAK = 14 * 288, 300, 656
POD_CAPACITY = 50
"""The real trace's median is 48 and its peak 656, so at a target of 60% it spans 1 to 20 pods."""


def generated():
    chance = random.Random(1)
    for row in range(ROWS):
        daily = 1 + 0.4 * math.sin(2 * math.pi * row / 288)
        value = PEAK if row == ROWS // 2 else math.ceil(chance.expovariate(1 / 62) * daily)
        yield f"{row * ROW_SECONDS},{value}\n"


def measure():
    trace = Path(os.environ.get("TIDELOG_REFERENCE") or ROOT.parent / "shared") / TRACE
    which = trace.name if trace.is_file() else "a generated trace"
    with tempfile.TemporaryDirectory() as scratch:
        if not trace.is_file():
            trace = Path(scratch, "trace.csv")
            trace.write_text("".join(generated()))
        files = ("-f", ROOT / "examples/busy-web.yaml", "--trace", trace)
        load = ("--demand", "deploy/web", "--pod-capacity", POD_CAPACITY)
        start = time.perf_counter()
        summary = Tidelog(scratch).json("simulate", *files, *load)["summary"]
        yield Figure(f"14 days of {which}", time.perf_counter() - start, "s", at_most=30)
    yield Figure("scaling actions in it", summary["scalingActions"])
    yield Figure("most pods at once", summary["peakPods"], at_least=20)
