"""Each invariant can fail: a bug is planted in the real code, and some seed has to find it."""

import asyncio
from contextlib import suppress
from itertools import count

import pytest
from msgspec.structs import replace

from tests.faults import invariants, jobs
from tests.faults.__main__ import attempt
from tests.faults.fault_run import seeds_of
from tests.faults.storage import DATA_KEPT, ONE_WRITER
from tests.faults.supervision import HEALS
from tidelog.services.agent import claims
from tidelog.services.group_manager import jobs as job_rules
from tidelog.services.group_manager import launching, reconcile
from tidelog.services.metrics.readings.autoscalers import AutoscalerReadings
from tidelog.services.metrics.storage.windows import Window
from tidelog.services.policy import adjustment, cron_jobs
from tidelog.services.router.router import Router
from tidelog.shared.model.compute.pod import Pod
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


@planted(AutoscalerReadings, "_gap", invariants.TRUE_FIGURES, scaler="queue hpa")
def an_autoscaler_holds_a_value_across_lost_samples(real, *_):
    return None


@planted(Liveness, "has_hung", HEALS)
def a_hung_service_is_left_alone(real, *_, **__):
    return False


@planted(Liveness, "has_hung", HEALS)
def one_missed_heartbeat_is_taken_for_a_hang(real, liveness, activity, answered):
    return not answered


@planted(cron_jobs, "_run", jobs.RUNS_ONCE)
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


_serials = count()


@planted(launching, "name_suffix", invariants.REPLAY)
def a_rule_is_not_pure(real, *_):
    return str(next(_serials))


@planted(reconcile, "_scale_in", invariants.NO_FAULT)
def a_rule_raises_for_an_empty_set(real, state):
    return real(state) if state.pods or state.shortfall else state.pods[0]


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
