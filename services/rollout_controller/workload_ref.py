"""workloadRef.scaleDown: migrating from a Deployment to a Rollout."""

from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Size
from tidelog.shared.rules.rollout_state import RolloutState


def scale_down_referenced(state: RolloutState) -> list[AnyEvent]:
    """Scale down the referenced Deployment as the Rollout's own pods become available."""
    rollout, reference = state.deployment, state.spec.workload_ref
    if reference is None or reference.scale_down == "never":
        return []
    source = state.world.find(Deployment, rollout.namespace, reference.target)
    available = sum(version.available for version in state.versions)
    left = max(0, state.replicas - available)
    # A Rollout with no pods completes at once, but must not scale the Deployment down.
    due = available and (reference.scale_down == "progressively" or (state.stable and not left))
    if not due or source is None or source.size.desired <= left:
        return []
    return [Scaled(source.size, Size(left), resource=source.ref, cause=rollout.because)]
