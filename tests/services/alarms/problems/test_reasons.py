"""Each kind of problem is notified once as it starts, and once as it ends."""

import re

import pytest

from tests.services.alarms.problems.cases import (
    CASES,
    a_disk_fills,
    an_autoscaler_is_held_at_its_maximum,
    requests_fail,
)
from tidelog.shared.config import ALARMS
from tidelog.shared.model.problems.problem import REASONS


@pytest.mark.parametrize(("case", "reason", "resource", "starts", "ends"), CASES)
def test_a_problem_is_notified_as_it_starts_and_ends(scene, case, reason, resource, starts, ends):
    steps, started = case(scene), f"{reason} {resource} started"
    wait = next(steps) or scene.run_for
    wait(starts)
    assert scene.told == [started]
    scene.restart(ALARMS)
    wait(70)
    assert scene.told == [started]
    assert [(each.reason, str(each.resource)) for each in scene.problems] == [(reason, resource)]
    wait = next(steps) or scene.run_for
    scene.restart(ALARMS)
    wait(ends)
    assert scene.told == [started, f"{reason} {resource} ended"]
    assert not scene.problems


@pytest.mark.parametrize(
    ("case", "figures"),
    [
        (requests_fail, r"When this began, \d+ of \d+ requests failed within a minute\."),
        (a_disk_fills, r"When this began, it was at 95%, with 5\.0 GiB left\."),
        (an_autoscaler_is_held_at_its_maximum, r"When this began, that was 2 pods, .* asked for"),
    ],
)
def test_a_readings_figures_are_given_as_those_of_the_start(scene, case, figures):
    wait = next(case(scene)) or scene.run_for
    wait(150)
    [problem] = scene.problems
    assert re.search(figures, problem.message)


def test_failing_requests_suggest_a_command_that_outlasts_any_pod(scene):
    next(requests_fail(scene))(70)
    assert [each.command for each in scene.problems] == ["tidelog logs deployment/web"]


def test_every_reason_has_a_case():
    assert {case.values[1] for case in CASES} == REASONS.keys()
