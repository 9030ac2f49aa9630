"""The input from which the alarms service starts and ends problems."""

from tidelog.shared.model.base import Ref, Seconds
from tidelog.shared.model.log.inputs import Input
from tidelog.shared.model.problems.problem import Symptom


class ProblemReport(Input):
    """What the world cannot say about one subject."""

    subject: Ref
    present: dict[str, Seconds] = {}
    """For each symptom that is not yet a problem, how long it has lasted."""
    absent: dict[str, Seconds] = {}
    """For each problem, how long its symptom has been gone."""
    observed: tuple[Symptom, ...] = ()
    """The symptoms that were found by asking other services."""
