"""Run every benchmark, or those named: `python -m benchmarks restart`."""

import os
import platform
import sys
from importlib import import_module

NAMES = [
    "restart",
    "scaling",
    "ingest",
    "replay",
    "simulate",
    "what_if",
    "what_if_speed",
    "forecast",
    "forecast_ramp",
    "forecast_cost",
    "no_drops",
    "throughput",
    "no_drops_https",
    "throughput_https",
    "routes",
    "names",
    "database",
    "dashboard",
    "kubernetes",
    "size",
    "resume",
    "failover",
    "growth",
    "compression",
    "soak",
    "worst_day",
]

chosen = sys.argv[1:] or NAMES
if unknown := set(chosen) - set(NAMES):
    sys.exit(f"There is no benchmark {min(unknown)}. They are: {', '.join(NAMES)}.")
print(
    f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
    f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}"
)
missed = 0
for name in chosen:
    module = import_module(f"benchmarks.{name}")
    print(f"\n{name}: {(module.__doc__ or '').splitlines()[0]}", flush=True)
    for figure in module.measure():
        print(f"  {figure}", flush=True)
        missed += not figure.met
sys.exit(1 if missed else 0)
