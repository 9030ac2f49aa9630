"""What is wrong with a stack's latest release. It covers the symptoms of what it changes."""

from collections.abc import Iterator

from tidelog.shared.model.base import EventId, Instant, Resource, Target
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.config.release import Release
from tidelog.shared.model.config.stack import Stack
from tidelog.shared.model.problems.problem import Symptom, inconclusive
from tidelog.shared.model.workloads.deployment import Deployment
from tidelog.shared.model.world import World
from tidelog.shared.rules.problems.commands import command
from tidelog.shared.rules.problems.workloads import of_deployment
from tidelog.shared.rules.releases.history import releases_of, releases_with
from tidelog.shared.rules.rollout_state import RolloutState

_STALLED_SECONDS = 900
"""Longer than a stage may take before it fails by itself, unless the user allowed it more."""
_OUTCOMES = {"RolloutAborted", "RolloutStalled", "JobFailed"}


def of_stack(world: World, stack: Stack, now: Instant) -> Iterator[Symptom]:
    if not (releases := releases_of(world, stack)):
        return
    latest = releases[-1]
    if latest.failure:
        verb = "went" if latest.finished else "goes"
        back = f" It {verb} back to release {latest.returns_to}." if latest.returns_to else ""
        message = f"Release {latest.number} failed: {latest.failure.message}.{back}"
        yield Symptom("ReleaseFailed", message, command("why", latest.ref), latest.because)
    elif not latest.finished:
        yield inconclusive("ReleaseFailed")  # An earlier failure stands until one succeeds.
    if active := next((each for each in releases if each.is_active), None):
        yield from _stalled(world, active, now)


def _stalled(world: World, release: Release, now: Instant) -> Iterator[Symptom]:
    targets = (Target(each.kind, each.name) for each in release.spec.documents)
    found = (world.find(Deployment, release.namespace, target) for target in targets)
    deployments = [each for each in found if each]
    waits = f"Release {release.number} waits"
    for each in deployments:
        for cause in of_deployment(world, each, now):
            if cause.reason == "RolloutStalled" and not release.failure:
                message = f"{waits} for {each.ref}. {cause.message}"
                yield Symptom("ReleaseStalled", message, cause.command, cause.cause)
    # A canary's pauses and analyses take as long as they were told to.
    states = (RolloutState(world, each, now) for each in deployments)
    if now - release.since >= _STALLED_SECONDS and not any(
        state.candidate and state.steps and not state.finished for state in states
    ):
        stage = "going back" if release.failure else release.stage_words(release.stage)
        message = f"{waits} after more than {duration(_STALLED_SECONDS)} of {stage}."
        yield Symptom("ReleaseStalled", message, command("why", release.ref), release.because)


def is_covered_by_release(world: World, subject: Resource, symptom: Symptom) -> bool:
    """Whether a release will judge this symptom, or has failed for it."""
    if subject.kind == "Job" and any(subject.ref in each.hooks for each in world.all(Release)):
        return True
    target, releases = Target(subject.kind, subject.name), releases_with(world, subject)
    if active := next((each for each in releases if each.is_active), None):
        verb = next((each.verb for each in active.spec.changes if each.resource == target), None)
        # A Service that users already depend on is judged at once.
        if verb == "created" or (verb and subject.kind != "Service"):
            return True
        return symptom.reason in _OUTCOMES and isinstance(subject, Deployment)
    return bool(releases) and _failed_for(releases[-1], target, symptom)


def _failed_for(release: Release, target: Target, symptom: Symptom) -> bool:
    if not release.failure or release.failure.resource != target:
        return False
    if symptom.reason in _OUTCOMES and isinstance(symptom.cause, EventId):
        return symptom.cause <= release.because or release.returns_to is None
    return release.returns_to is None  # With no release to go back to, it is left as it is.
