"""Why a pod was stopped or a resource deleted, where only the event's causes can say.

The group manager stops a pod because its ReplicaSet has shrunk, and does not know what for. Reading
that from the chain of causes also explains what earlier versions logged.
"""

from collections.abc import Sequence

from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.groups import PodCreated, PodStopRequested
from tidelog.shared.model.events.hosts import HostCordoned
from tidelog.shared.model.events.progress import Aborted, ProgressEvent, RevisionProved, RolledOut
from tidelog.shared.model.events.registry import Deleted, Updated
from tidelog.shared.model.events.rollouts import RevisionStarted, SetScaled
from tidelog.shared.model.events.sizes import Scaled


def explain(chain: Sequence[AnyEvent]) -> str:
    """A better message for the first event, given its causes. Empty if its own says it all."""
    match chain:
        case [PodStopRequested(reason="Surplus") as stop, SetScaled() as scaled, cause, *_]:
            return _stopping(stop, _rollout_reason(scaled, cause))
        case [PodStopRequested(reason="Moved") as stop, PodCreated() as new, cause, *_]:
            drains = isinstance(cause, HostCordoned) and cause.draining
            why = (
                f"as {cause.resource} is being drained"
                if drains
                else "to balance its group's zones"
            )
            return _stopping(stop, f"to be replaced by {new.resource}, {why}")
        case [Deleted() as deleted, cause, *_] if not isinstance(cause, Deleted):
            if deleted.resource.kind in {"ReplicaSet", "AnalysisRun"}:
                return "Deleted, as it is beyond its owner's history limit."
    return ""


def _stopping(stop: PodStopRequested, reason: str) -> str:
    return reason and f"Stopping, {reason}. The grace period is {duration(stop.grace)}."


def _rollout_reason(scaled: SetScaled, cause: AnyEvent) -> str:
    """Empty if the workload itself was scaled in."""
    own, reason = scaled.revision.number, ""
    match cause:
        case Aborted(revision=number) if number == own:
            reason = f"as revision {own} is aborted in favour of revision {cause.stable}"
        case RevisionProved(revision=number) if number == own:
            reason = f"as revision {own} has passed its trial, and no pod is wanted now"
        case _ if not scaled.revision.replicas:
            pass
        case RevisionStarted() if cause.revision.number != own:
            reason = f"to be replaced by revision {cause.revision.number}"
        case Aborted():
            reason = f"as the rollout is aborted, back to revision {cause.stable}"
        case ProgressEvent(revision=number) | RolledOut(revision=number) if number != own:
            reason = f"to be replaced by revision {number}"
        case ProgressEvent():
            reason = f"as the current step needs fewer pods of revision {own}"
        case Updated():
            # Recreate stops the old pods before it numbers the new revision.
            reason = "to be replaced by the next revision"
        case Scaled(old=old, new=new) if new.desired >= old.desired:
            reason = "to be replaced by another revision"
    return reason
