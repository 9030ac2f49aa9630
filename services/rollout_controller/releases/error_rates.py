"""A workload with no canary is watched by the built-in analysis, with a much wider tolerance.

One run compares the new version with the old from the start. A second covers the last stage, and
always ends, so that a release cannot pass merely because nothing was measuring.
"""

from collections.abc import Iterator

from tidelog.services.rollout_controller import analysis
from tidelog.shared.model.analysis.measurements import Check, Comparison, Measurement
from tidelog.shared.model.analysis.providers import Builtin, Provider
from tidelog.shared.model.analysis.run import AnalysisRun, AnalysisRunSpec
from tidelog.shared.model.base import Cause, Ref, Seconds, Target, derive_uid, name_suffix
from tidelog.shared.model.common.formatting import count
from tidelog.shared.model.config.release import Failure, Release
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.events.analysis import AnalysisStarted
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.network.service import Service
from tidelog.shared.model.workloads.deployment import Deployment, DeploymentSpec
from tidelog.shared.model.world import World
from tidelog.shared.rules.documents import find_live, key_of
from tidelog.shared.rules.releases.progress import ReleaseState
from tidelog.shared.rules.rollout_state import RolloutState, Version
from tidelog.shared.rules.service_selection import services_of

WATCH_SECONDS: Seconds = 10
_TOLERANCE = 0.05
_UNLIMITED_LATENCY: Seconds = 86400
_MAJORITY = 0.5
_FINAL = "final"


def start_runs(state: ReleaseState) -> list[AnyEvent]:
    world, release = state.world, state.release
    started = {run.key for run in world.children(AnalysisRun, release.uid)}
    final = release.spec.stages[release.stage].purpose == "Watch"
    events: list[AnyEvent] = []
    for deployment, old, new in _updated(state):
        key = f"{deployment.ref} {_FINAL if final else 'rolling'}"
        services = [each for each in services_of(world, deployment) if _counts_errors(world, each)]
        if services and key not in started:
            checks = tuple(_check(each.name, final=final) for each in services)
            uid = derive_uid(release.uid, key)
            name = f"{deployment.name}-{new.hash}-{name_suffix(uid, 5)}"
            events.append(
                AnalysisStarted(
                    AnalysisRunSpec(key, old.hash, new.hash, checks),
                    resource=Ref("AnalysisRun", release.namespace, name, uid),
                    owner=release.ref,
                    cause=release.because,
                )
            )
    return events


def _updated(state: ReleaseState) -> Iterator[tuple[Deployment, Version, Version]]:
    """The workloads with no canary that have a new version, each with its last good one."""
    for document in () if state.release.spec.rollback_to else state.applied:
        live, before = find_live(state.world, document), state.before.get(key_of(document))
        if not (
            isinstance(live, Deployment) and before and isinstance(before.spec, DeploymentSpec)
        ):
            continue
        was, rollout = before.spec.template, RolloutState(state.world, live, state.now)
        if live.strategy.has_checks or not rollout.is_current or was == live.spec.template:
            continue
        good = [
            version
            for version in rollout.versions
            if version is not rollout.latest
            and (template := version.group.spec.template)
            and (template.spec, template.pins) == (was.spec, was.pins)
        ]
        if good and rollout.latest and not rollout.idle:
            yield live, max(good, key=lambda version: version.revision.number), rollout.latest


def _counts_errors(world: World, service: Service) -> bool:
    listeners = (each for router in service.listeners.values() for each in router)
    is_http = any(each.protocol == "HTTP" for each in listeners)
    return is_http or bool(world.referrers(Ingress, service))


def _check(service: str, *, final: bool) -> Check:
    name, timeout = f"errors-of-{service}", WATCH_SECONDS if final else Builtin().timeout
    rule = Builtin(
        service, error_tolerance=_TOLERANCE, latency_slack=_UNLIMITED_LATENCY, timeout=timeout
    )
    if final:
        return Check(name, Provider(tidelog=rule), inconclusive_limit=1)
    return Check(name, Provider(tidelog=rule), interval=5, count=None, keep=1)


def failure(state: ReleaseState) -> tuple[Failure, Cause] | None:
    for run in sorted(state.world.children(AnalysisRun, state.release.uid), key=lambda r: r.key):
        for progress in run.progress.values():
            if seen := next(filter(None, map(_regression, progress.measurements)), None):
                target, new, old = Target(*run.key.split()[0].split("/")), seen.canary, seen.stable
                message = (
                    f"{target} failed {new.errors} of {count(new.requests, 'request')}, and the "
                    f"version before it {old.errors} of {old.requests}"
                )
                return Failure(message, target), progress.because
    return None


def _regression(measurement: Measurement) -> Comparison | None:
    """Failing most requests counts, even if the old version had too few to compare."""
    seen = measurement.comparison
    fails_most = seen and seen.canary.error_rate.low > _MAJORITY and not seen.stable.errors
    return seen if measurement.verdict == "Failed" or fails_most else None


def have_been_measured(state: ReleaseState) -> bool:
    runs = state.world.children(AnalysisRun, state.release.uid)
    return all(run.phase != "Running" for run in runs if run.key.endswith(_FINAL))


def stop_runs(world: World, release: Release) -> list[AnyEvent]:
    runs = sorted(world.children(AnalysisRun, release.uid), key=lambda run: run.key)
    return [analysis.stop(run, release.because) for run in runs if run.phase == "Running"]
