"""Why something is not happening. The log has few events for that, so this reads the state."""

from collections.abc import Iterator, Sequence

from tidelog.services.gateway.views.kinds.table import VIEWS, view_of
from tidelog.services.gateway.views.outdated_config import outdated_messages
from tidelog.services.gateway.views.view import Finding
from tidelog.services.replay.past import Moment
from tidelog.shared.model.base import Resource
from tidelog.shared.model.workloads.group import Group
from tidelog.shared.model.world import World
from tidelog.shared.rules.problems.commands import command
from tidelog.shared.rules.problems.listing import open_problems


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
    for message in outdated_messages(world, resource):
        yield Finding(resource, "OutdatedConfig", f"{message}.", obstacle=False)


def problem_findings(moment: Moment, resource: Resource) -> Iterator[Finding]:
    """The problems of everything with its name, except those that only point back to this `why`."""
    for problem in open_problems(moment.world, moment.now):
        about = moment.world.resources.get(problem.resource.uid)
        is_namesake = about and (about.namespace, about.name) == (resource.namespace, resource.name)
        if about and is_namesake and problem.command != command("why", resource.ref):
            message = f"Has a problem ({problem.reason}): {problem.message} Next: {problem.command}"
            yield Finding(about, problem.reason, message)
