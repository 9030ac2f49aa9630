"""`tidelog why`: follows each event's cause back to the first one."""

from tidelog.services.replay.history import History
from tidelog.services.replay.records import Reader, Recorded
from tidelog.services.replay.stop_reasons import explain
from tidelog.shared.model.base import EventId, Resource
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.events.groups import PodRemoved
from tidelog.shared.model.events.progress import DeadlineExceeded
from tidelog.shared.model.events.registry import Updated
from tidelog.shared.model.events.rollouts import RevisionStarted
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.workloads.group import Group, Workload
from tidelog.shared.model.world import World
from tidelog.shared.rules.releases.history import releases_of

LONGEST_CHAIN = 200


async def chain(reader: Reader, start: EventId) -> list[Recorded]:
    """The last event's cause is a user or a service, unless the chain was cut at its limit."""
    links = [await reader.event(start)]
    while isinstance(cause := links[-1].cause, EventId) and len(links) < LONGEST_CHAIN:
        links.append(await reader.event(cause))
    events = [link.event for link in links]
    return [link._replace(message=explain(events[at:])) for at, link in enumerate(links)]


async def effect(reader: Reader, world: World, history: History, resource: Resource) -> EventId:  # noqa: PLR0911
    """The event that someone who asks about this resource wants explained."""
    if resource.uid not in world.resources:
        return await _ending(reader, history, resource)
    if isinstance(resource, Pod):
        return _pod_effect(world, resource)
    if isinstance(resource, Stack) and (releases := releases_of(world, resource)):
        return max(releases[-1].because, resource.because)
    if not isinstance(resource, Workload):
        return resource.because
    if isinstance(resource, Deployment) and (progress := resource.progress):
        # While a rollout is stopped, that matters more than any scaling since.
        stopped = progress.aborted or progress.stalled
        is_latest = progress.by > resource.applied and (stopped or progress.by > resource.sized_by)
        # One that finished after its deadline is no longer explained by having missed it.
        if is_latest and (
            stopped or not isinstance((await reader.event(progress.by)).event, DeadlineExceeded)
        ):
            return progress.by
    specs = [resource.applied, *(group.applied for group in world.children(Group, resource.uid))]
    for applied in sorted(specs, reverse=True):
        if applied > resource.sized_by and _changes_template(await reader.event(applied)):
            return applied
    return resource.sized_by


def _pod_effect(world: World, pod: Pod) -> EventId:
    """What is stopping it, or else what went wrong with it, or else what made it."""
    if pod.stop:
        return pod.because
    if pod.host and (host := world.host(pod.host)) and host.lost:
        return host.because
    status = pod.status
    if status.because and (pod.finished or pod.failing or pod.restarts or status.unready):
        return max(status.because, pod.because)
    return pod.because


async def _ending(reader: Reader, history: History, resource: Resource) -> EventId:
    """Its last event in the commit that deleted it. For a pod, the request to stop it."""
    for lifetime in history.lifetimes.of(resource.kind, resource.namespace, resource.name):
        for recorded in reversed(await reader.events(lifetime.went)):
            if recorded.event.resource == resource.ref:
                return resource.because if isinstance(recorded.event, PodRemoved) else recorded.id
    return resource.because


def _changes_template(recorded: Recorded) -> bool:
    match recorded.event:
        case Updated(fields=fields):
            return any(word in field for field in fields for word in ("template", "launch"))
        case event:
            return isinstance(event, RevisionStarted)
