"""`what-if` on half an hour of samples of each second, against 0.1.0.

The history is made in virtual time: an HPA with 6 to 14 pods, each with its own noisy CPU. Both
versions read the same export, and try a higher target. Each time is less that for the export's
first seconds, which is the start-up and the opening of the file.
"""

import json
import math
import random
import tempfile
from pathlib import Path

from benchmarks.against_release import RELEASE, Sides, is_same, timed
from benchmarks.common import Figure
from tests.support import documents as d
from tests.support.demand import cpu
from tests.support.scene import START, Scene
from tidelog.local.home.logs import log_only_errors
from tidelog.services.replay.exports import write_export
from tidelog.services.replay.metric_lines import metric_lines
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.common.formatting import timestamp
from tidelog.shared.model.scaling.metric_targets import MetricTarget

MINUTES = 30


def history():
    chance = random.Random(1)
    with Scene() as scene:
        scene.add_host("a")
        scene.apply(d.deployment(8, runs=d.template(requests={"cpu": "1"})), d.hpa(maximum=30))
        for minute in range(MINUTES):

            def share(pod, cores=5 + 2 * math.sin(minute / 4)):  # noqa: B008
                return pod.ready and cores * chance.gauss(1, 0.1) / sum(p.ready for p in scene.pods)

            cpu(scene, 60, share)

        async def export():
            lines = write_export(scene.backend.log, scene.now, metric_lines(scene.store))
            return b"".join([run + b"\n" async for run in lines])

        return scene.run(export())


def measure():
    log_only_errors()
    with tempfile.TemporaryDirectory() as scratch:
        sides, export, proposal = Sides(scratch), Path(scratch, "export"), Path(scratch, "hpa.json")
        export.write_bytes(history())
        higher = d.hpa(MetricTarget("Resource", "cpu", "Utilization", 70), maximum=30)
        proposal.write_text(json.dumps(to_manifest(higher)))
        command = ("what-if", "--from", export, "-f", proposal, "--since", 1)
        old, new = (
            timed(side, *command).less(timed(side, *command, "--until", timestamp(START + 2)))
            for side in (sides.release, sides.now)
        )
    yield Figure(f"{MINUTES} minutes: {RELEASE}", old.wall, "s")
    yield Figure("  this version", new.wall, "s")
    yield Figure("  times as fast", old.wall / new.wall, at_least=10)
    yield Figure("  times as fast, in CPU time", old.cpu / new.cpu)
    same = is_same(old.result["proposed"], new.result["proposed"])
    yield Figure("  the same results", int(same), at_least=1)
