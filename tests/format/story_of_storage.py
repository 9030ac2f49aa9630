"""The story's chapter on claims and StatefulSets."""

from tests.support.storage import stateful_set
from tidelog.shared.model.log.host_reports import ClaimReport


def storage(scene):
    scene.apply(stateful_set(1), wait=2)
    scene.apply(stateful_set(1, "v2"), wait=3)
    claim = scene.get("pvc/data-db-0")
    report = ClaimReport(claim.uid, problem="no space left on device")
    scene.run(scene.runtimes[f"agent.{claim.host}"].submit(report))
    scene.delete("sts/db", "pvc/data-db-0", wait=3)
