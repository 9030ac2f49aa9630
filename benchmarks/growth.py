"""How fast the log grows under an autoscaler whose load is noisy, and with pods that flap.

The real services run in virtual time, so the figures do not depend on the machine. One Deployment
behind a Service is under an HPA, which aims for 10 a pod, of a load around 100. An hour is run,
after five minutes to settle in, and scaled to a day. Then three pods behind a Service gain and lose
their readiness for ten minutes, as often as a default probe allows, and then as any probe does.
Sizes are of the commits alone.
"""

import logging
import math
import random

from benchmarks.common import Figure
from tests.support import documents as d
from tests.support.scene import START
from tidelog.services.replay.virtual.harness import Harness
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.scaling.metric_targets import Behavior, MetricTarget, ScalingRules
from tidelog.shared.runtime.logs import configure_logging

SETTLING, SECONDS, FLAPPING, DAY = 300, 3600, 600, 86_400
AIM = MetricTarget("External", "load", "AverageValue", 10)


def steady(*_):
    return 100


def noisy(second, generator):
    """Each second is off by a random 30%, and the whole drifts by as much over half an hour."""
    level = 100 + 30 * math.sin(2 * math.pi * second / 1800)
    return max(0, generator.gauss(level, 0.3 * level))


def leaping(second, _):
    return 150 if second // 15 % 2 else 50


CASES = {
    "steady load": (steady, None),
    "noisy load": (noisy, None),
    "load that leaps every 15 s, undamped": (leaping, Behavior(ScalingRules(), ScalingRules())),
}


def growth(load, behavior):
    """The commits, bytes and changes of size of a day."""
    generator = random.Random(0)
    with Harness(START) as harness:
        harness.add_host("a")
        scaler = d.hpa(AIM, maximum=50, behavior=behavior)
        harness.command(Apply, (d.deployment(10), d.service(), scaler))
        for second in range(-SETTLING, SECONDS):
            if second == 0:
                first = len(harness.entries)
            harness.publish(Sample("load", load(second, generator)))
            harness.run_for(1)
        entries = harness.entries[first:]
        size = sum(len(harness.run(harness.backend.log.read(e.position))) for e in entries)
    changes = sum(isinstance(event, Scaled) for e in entries for event in e.commit.events)
    return [total * DAY / SECONDS for total in (len(entries), size, changes)]


def flapping(every):
    """The writer and the bytes of each commit."""
    with Harness(START) as harness:
        host = harness.add_host("a")
        harness.command(Apply, (d.deployment(3), d.service()))
        harness.run_for(SETTLING)
        first, pods = len(harness.entries), harness.world.all(Pod)
        for turn in range(FLAPPING // every):
            # Pods that changed at the same instant would share commits.
            for pod in pods:
                host.set_ready(pod, ready=bool(turn % 2))
                harness.run_for(every / len(pods))
        return [
            (entry.commit.writer, harness.run(harness.backend.log.read(entry.position)))
            for entry in harness.entries[first:]
        ]


def measure():
    configure_logging("text", logging.WARNING)
    for case, (load, behavior) in CASES.items():
        commits, size, changes = growth(load, behavior)
        yield Figure(f"{case}: changes of size a day", changes)
        yield Figure(f"{case}: commits a day", commits, at_most=0 if load is steady else None)
        yield Figure(f"{case}: the log's growth a day", size / 2**20, "MiB")
    for every in (20, 1):
        case, commits = f"three pods that flap every {every} s", flapping(every)
        size = sum(len(data) for _, data in commits)
        yield Figure(f"{case}: commits a day", len(commits) * DAY / FLAPPING)
        yield Figure(f"{case}: the log's growth a day", size * DAY / FLAPPING / 2**20, "MiB")
