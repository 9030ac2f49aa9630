"""Each invariant can fail: a bug is planted in the real code, and some seed has to find it."""

import asyncio
import dataclasses
from contextlib import suppress
from itertools import count

import pytest
from msgspec.structs import replace

from tests.faults import invariants, jobs
from tests.faults.__main__ import attempt
from tests.faults.certificates import ONE_ORDER, OWN_SECRET
from tests.faults.fault_run import seeds_of
from tests.faults.ingresses import ONE_ROUTE, ROUTED
from tests.faults.pins import REPINNED
from tests.faults.problems import NOTIFIED
from tests.faults.refreshes import MIN_HEALTHY, REFRESHED, VERSIONED
from tests.faults.releases import ALL_OR_NOTHING, ONE_HOOK, ONE_RELEASE
from tests.faults.storage import DATA_KEPT, ONE_WRITER
from tests.faults.supervision import HEALS
from tests.faults.tokens import REVOKED
from tests.faults.vault import VALUES_KEPT
from tidelog.services.agent import claims
from tidelog.services.alarms.problems import rules as problem_rules
from tidelog.services.group_manager import jobs as job_rules
from tidelog.services.group_manager import launching, reconcile
from tidelog.services.group_manager.refresh_state import RefreshState
from tidelog.services.metrics.readings.autoscaler_samples import LatestSamples
from tidelog.services.metrics.storage.windows import Window
from tidelog.services.policy import adjustment, cron_jobs
from tidelog.services.registry import checks, pinning
from tidelog.services.registry import service as registry
from tidelog.services.registry.kinds import ingress as ingress_rules
from tidelog.services.registry.releases import writing
from tidelog.services.rollout_controller.releases import rules as release_rules
from tidelog.services.router.acme import orderer
from tidelog.services.router.acme import rules as order_rules
from tidelog.services.router.router import Router
from tidelog.shared.model.compute.launch_template import LaunchTemplateSpec
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import Issued, Secret
from tidelog.shared.model.events.certificates import CertificateOrdered
from tidelog.shared.model.network.ingress import Ingress
from tidelog.shared.model.scaling.forecast import Forecast
from tidelog.shared.model.workloads.strategies import Limits, RollingUpdate
from tidelog.shared.model.world import World
from tidelog.shared.rules import one_writer
from tidelog.shared.rules.claims import pods_using
from tidelog.shared.rules.rollout_state import RolloutState
from tidelog.shared.runtime.liveness import Liveness
from tidelog.shared.runtime.runtime import Runtime
from tidelog.shared.runtime.work_queue import WorkQueue
from tidelog.shared.runtime.writer import Writer

BUGS = []


def planted(owner, name, breaks, shape="rolling", scaler="none"):
    """The function takes the place of `owner.name`, and is given the real one first."""

    def register(bug):
        BUGS.append(pytest.param(owner, name, bug, breaks, (shape, scaler), id=bug.__name__))

    return register


@planted(adjustment, "_bound", invariants.BOUNDS, scaler="simple")
def a_policy_forgets_its_bounds(real, *_):
    return ()


@planted(RollingUpdate, "limits", invariants.SURGE)
def one_pod_too_many_may_surge(real, *given):
    replicas, surge, unavailable = real(*given)
    return Limits(replicas, surge + 1, unavailable)


@planted(RollingUpdate, "limits", invariants.AVAILABILITY)
def one_pod_too_many_may_be_away(real, *given):
    replicas, surge, unavailable = real(*given)
    return Limits(replicas, surge, unavailable + 1)


@planted(World, "ownerless", invariants.ONE_OWNER, "replica set")
def a_set_adopts_pods_that_have_an_owner(real, world, cls, kind, namespace):
    return world.all(Pod) if cls is Pod else real(world, cls, kind, namespace)


@planted(Router, "_note", invariants.TRAFFIC)
def the_router_overlooks_a_failed_probe(real, router, resource):
    if not (isinstance(resource, Pod) and resource.status.unready):
        real(router, resource)


@planted(Runtime, "_first_answer", invariants.ONCE)
async def a_repeated_command_is_obeyed_again(real, *_):
    return None


@planted(Runtime, "_deposed", invariants.ONE_LEADER)
def a_copy_never_notices_its_successor(real, runtime):
    return False


@planted(Writer, "commit", invariants.KEPT)
async def a_time_out_is_taken_for_success(real, writer, given, *rest):
    with suppress(TimeoutError):
        async with asyncio.timeout(
            0.5 if writer._name == "registry" and hasattr(given, "who") else None
        ):
            return await real(writer, given, *rest)
    return writer._replica.world.position


@planted(WorkQueue, "look_at", invariants.SETTLES, "blue/green")
def timers_are_lost(real, *_):
    pass


@planted(RolloutState, "proven", invariants.EVIDENCE)
def no_pods_are_taken_for_proof(real, rollout):
    return True


@planted(RolloutState, "waits_for_traffic", invariants.EVIDENCE, "routed canary", "queue hpa")
def a_canary_takes_its_steps_asleep(real, rollout):
    return False


@planted(Window, "take_gap", invariants.TRUE_FIGURES, scaler="simple")
def an_alarm_overlooks_lost_samples(real, *_):
    pass


@planted(LatestSamples, "gap", invariants.TRUE_FIGURES, scaler="queue hpa")
def an_autoscaler_holds_a_value_across_lost_samples(real, *_):
    return None


@planted(Liveness, "has_hung", HEALS)
def a_hung_service_is_left_alone(real, *_, **__):
    return False


@planted(Liveness, "has_hung", HEALS)
def one_missed_heartbeat_is_taken_for_a_hang(real, liveness, activity, answered):
    return not answered


@planted(cron_jobs, "_run", jobs.RUNS_ONCE, "dynamic canary", "step")
def only_the_jobs_name_prevents_a_second_run(real, world, cron_job, now):
    events = real(world, replace(cron_job, handled_until=cron_job.created, last_run=None), now)
    return [event for event in events if not event.is_warning]


@planted(job_rules, "_wanted", jobs.JOB_LIMITS)
def a_job_forgets_the_completions_that_it_has(real, job):
    return job.spec.parallelism


@planted(one_writer, "_is_predecessor", ONE_WRITER, "dynamic canary")
def a_writer_starts_beside_one_that_is_stopping(real, *_):
    return False


@planted(claims, "may_be_removed", DATA_KEPT, "dynamic canary")
def a_claim_goes_with_its_last_pod(real, world, claim):
    return not pods_using(world, claim)


@planted(writing, "_revert", ALL_OR_NOTHING)
def going_back_forgets_the_config_maps(real, *given):
    return [event for event in real(*given) if event.resource.kind != "ConfigMap"]


@planted(release_rules, "has_running_hook", ONE_HOOK)
def a_release_is_overtaken_during_its_migration(real, *_):
    return False


@planted(problem_rules, "notify", NOTIFIED, scaler="simple")
def the_end_of_a_problem_is_not_notified(real, world, notices):
    return real(world, [notice for notice in notices if notice.state != "ended"])


@planted(RefreshState, "min_healthy", MIN_HEALTHY, "auto scaling group")
def a_refresh_keeps_one_pod_too_few(real, run):
    return max(0, real.fget(run) - 1)


@planted(RefreshState, "is_proven", REFRESHED, "auto scaling group")
def a_refresh_trusts_a_pod_that_has_only_been_created(real, *_):
    return True


@planted(ingress_rules, "_other_owner", ONE_ROUTE)
def a_host_is_given_to_a_second_namespace(real, *_):
    return None


@planted(Router, "_note", ROUTED)
def the_router_overlooks_an_ingress(real, router, resource):
    if not isinstance(resource, Ingress):
        real(router, resource)


@planted(pinning, "repin_readers", REPINNED, "auto scaling group")
def a_changed_value_leaves_its_readers_alone(real, *_):
    return [], []


@planted(pinning, "pin", ONE_RELEASE, "recreate")
def a_tag_that_has_moved_keeps_its_old_image(real, plan, document):
    old = plan.existing(document)
    if document.kind == "Rollout" and old and old.spec.template.pins:
        template = replace(document.spec.template, pins=None)
        document = replace(document, spec=replace(document.spec, template=template))
    return real(plan, document)


@planted(registry, "secret_references_in_use", VALUES_KEPT, "recreate")
def the_sweep_overlooks_earlier_releases(real, world):
    return {each.spec.reference for each in world.all(Secret)}


@planted(checks, "already_exists", REVOKED, "replica set")
def a_new_token_takes_the_place_of_one_with_its_name(real, *_):
    return ()


@planted(CertificateOrdered, "change", ONE_ORDER, "replica set")
def both_routers_win_the_race_to_order(real, event, ingress, at):
    return real(replace(event, replaces=ingress.orders.get(event.order.secret)), ingress, at)


@planted(order_rules, "_failed", ONE_ORDER, "recreate", "queue hpa")
def a_failed_order_is_tried_again_at_once(real, order, result, now):
    return replace(real(order, result, now), retry_at=now)


@planted(orderer, "request_for", OWN_SECRET, "rolling", "tracking")
def a_secret_that_comes_during_an_order_is_taken_for_tidelogs_own(real, *given):
    request = real(*given)
    if request and request.is_users_secret:
        spec = replace(request.secret.spec, issued=Issued("", (), 0, 0))
        return dataclasses.replace(request, secret=replace(request.secret, spec=spec))
    return request


@planted(LaunchTemplateSpec, "with_version", VERSIONED, "auto scaling group")
def a_new_version_takes_the_number_of_the_last(real, spec, version, now):
    return replace(spec, versions=(replace(version, number=spec.latest.number),))


@planted(Forecast, "recommend", invariants.SETTLES, "auto scaling group", "forecast")
def a_forecast_never_adds_a_pod(real, forecast, size):
    return min(size, real(forecast, size))


_serials = count()


@planted(launching, "name_suffix", invariants.REPLAY)
def a_rule_is_not_pure(real, *_):
    return str(next(_serials))


@planted(reconcile, "_scale_in", invariants.NO_FAULT)
def a_rule_raises_for_an_empty_set(real, state):
    return real(state) if state.pods or state.shortfall else state.pods[0]


@pytest.mark.long
@pytest.mark.parametrize(("owner", "name", "bug", "invariant", "app"), BUGS)
def test_a_planted_bug_is_found(monkeypatch, owner, name, bug, invariant, app):
    real = getattr(owner, name)

    def buggy(*given, **named):
        return bug(real, *given, **named)

    monkeypatch.setattr(owner, name, property(buggy) if isinstance(real, property) else buggy)
    failures = ((seed, attempt(seed)) for seed in seeds_of(*app)[:40])
    seed, failure = next(each for each in failures if f": {invariant}: " in each[1])
    assert failure.startswith(f"Seed {seed}: ")
    assert failure.endswith(f"python -m tests.faults {seed}")
