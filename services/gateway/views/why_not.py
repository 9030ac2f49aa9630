"""Why something is not happening. The log has few events for that, so this reads the state."""

from collections.abc import Iterator, Sequence

from tidelog.services.gateway.views.kinds.table import VIEWS, view_of
from tidelog.services.gateway.views.view import Finding
from tidelog.services.replay.past import Moment
from tidelog.shared.model.base import Resource
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World


def scalers_of(world: World, resource: Resource) -> list[Resource]:
    """The autoscalers and policies that its findings cover."""
    return [*VIEWS[resource.kind].scalers(world, resource)]


def findings(moment: Moment, resource: Resource, scalers: Sequence[Resource]) -> Iterator[Finding]:
    """`scalers` come from `scalers_of`, with live readings added if the moment is the present."""
    world = moment.world
    for each in (resource, *world.children(Group, resource.uid), *scalers):
        for fault in each.faults:
            yield Finding(
                each, "RuleFails", f"Is not being managed: {fault}. That is a bug in Tidelog."
            )
    # If the resource is itself a scaler, the copy with live readings replaces it.
    subjects = {each.uid: each for each in (resource, *scalers)}
    for each in subjects.values():
        yield from view_of(world, each, moment.now).why_not(moment.history)
