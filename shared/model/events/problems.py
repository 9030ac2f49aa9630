"""Events that the alarms service writes as a problem starts and ends.

Problems are kept beside the resources, since one can outlast its resource, or be about a part of
Tidelog. So these events change no resource, and wake no controller.
"""

from tidelog.shared.model.base import Instant, Resource, Stamp
from tidelog.shared.model.common.formatting import age
from tidelog.shared.model.events.base import Event
from tidelog.shared.model.problems.problem import Problem
from tidelog.shared.model.world import World


class ProblemStarted(Event[Resource]):
    reason: str
    message: str
    command: str
    since: Instant

    def words(self) -> str:
        return f"Has a problem ({self.reason}): {self.message}"

    def fold(self, world: World, at: Stamp) -> None:
        problem = Problem(self.resource, self.reason, self.message, self.command, self.since, at.id)
        world.problems.setdefault(self.resource.uid, {})[self.reason] = problem

    @property
    def is_warning(self) -> bool:
        return True


class ProblemEnded(Event[Resource]):
    """Its cause is the ProblemStarted."""

    reason: str
    lasted: float
    deleted: bool = False

    def words(self) -> str:
        why = ", as it was deleted" if self.deleted else ""
        return f"Its problem ({self.reason}) ended after {age(self.lasted)}{why}."

    def fold(self, world: World, _: Stamp) -> None:
        problems = world.problems.get(self.resource.uid, {})
        problems.pop(self.reason, None)
        if not problems:
            world.problems.pop(self.resource.uid, None)


Events = ProblemStarted | ProblemEnded
