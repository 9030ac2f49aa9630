"""How the owner of a size sets it. The group manager and the rollout controller share this."""

from collections.abc import Iterator

from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.clock_skew import is_ahead
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.sizes import Scaled, ScalingFinished
from tidelog.shared.model.log.answers import Answer, Refused, Remark, Result
from tidelog.shared.model.log.inputs import Scale
from tidelog.shared.model.scaling.autoscaler import Scaler
from tidelog.shared.model.workloads.group import Resize, Size, Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import Decision, subject
from tidelog.shared.rules.writer_warnings import scale_out_warning

ACTIVITY_TIMEOUT = 300
"""Seconds after which a change of size counts as finished, so one stuck pod cannot stop scaling."""


def answer_request(workload: Workload) -> Decision:
    return Decision([next(_grants(workload))])


def _grants(workload: Workload) -> Iterator[Scaled]:
    """Each request, oldest first, is granted within the bounds as they are by then."""
    size = workload.size
    for request in workload.requests:
        old, size = size, request.resize.of(size)
        yield Scaled(old, size, request.cooldown, resource=workload.ref, cause=request.event)


def scale(world: World, command: Scale) -> Decision:
    workload = subject(world, Workload, command.resource)
    if workload.owner:
        raise Refused(f"{workload.owner} sets the size of {workload.ref}. Scale that instead")
    old = workload.requested_size
    new = command.resize.of(old)
    if problem := _problem(command.resize, old, new, world.settings.max_pods_per_group):
        raise Refused(f"{workload.ref}: {problem}")
    # Apply pending requests first, or they would undo this command a moment later.
    events = list(_grants(workload))
    if new != old:
        events.append(Scaled(old, new, resource=workload.ref, cause=command.who))
    policies = ", ".join(str(s.ref) for s in world.referrers(Scaler, workload) if not s.is_dry_run)
    note = f"{policies} may change it again" if policies else ""
    warning = scale_out_warning(world, workload, new.desired)
    warnings = (Remark(warning),) if warning else ()
    return Decision(events, answer=Answer((Result(workload.ref, "scaled", note),), warnings))


def _problem(asked: Resize, old: Size, new: Size, limit: int) -> str:
    given = [n for n in (asked.desired, asked.minimum, asked.maximum) if n is not None]
    if min(given, default=0) < 0:
        return "a size cannot be negative"
    if max(given, default=0) > limit:
        return f"a group may have at most {count(limit, 'pod')} (the setting maxPodsPerGroup)"
    if old.maximum is None and asked != Resize(asked.desired):
        return "it has no bounds of its own. Give its policies minReplicas and maxReplicas"
    if new.maximum is not None and new.minimum > new.maximum:
        return f"the minimum, {new.minimum}, would be above the maximum, {new.maximum}"
    if asked.desired not in {None, new.desired}:
        return (
            f"{asked.desired} is outside its bounds of {new.minimum} to {new.maximum}. "
            "Move them with --min or --max"
        )
    return ""


def finish_activity(workload: Workload, pods: list[Pod], now: Instant, *, sized: bool) -> Decision:
    """A change of size ends, and its cooldown starts, when its last pod has come or gone.

    `sized` says that no more pods are about to be made or stopped for it.
    """
    activity = workload.activity
    if activity is None:
        return Decision()
    in_progress = any(_is_starting_or_stopping(pod, since=activity.started) for pod in pods)
    deadline = activity.started + ACTIVITY_TIMEOUT
    if (in_progress or not sized) and now < deadline and not is_ahead(activity.started, now):
        return Decision(wake_at=deadline)
    finished = ScalingFinished(
        ready=sum(pod.ready and pod.active for pod in pods),
        desired=workload.size.desired,
        cooldown_ends=now + activity.cooldown if activity.cooldown else None,
        resource=workload.ref,
        cause=activity.event,
    )
    return Decision([finished])


def _is_starting_or_stopping(pod: Pod, since: Instant) -> bool:
    if pod.stop:
        return pod.stop.asked >= since
    return pod.launching and pod.created >= since
