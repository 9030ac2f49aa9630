"""Releasing workloads that are autoscaled, at zero, stateful, or of another kind than before."""

import pytest
from msgspec.structs import replace

from tests.services.rollout_controller.releases.observations import NEVER_READY
from tests.support import documents as d
from tests.support import manifests
from tests.support.rollouts import HOLD
from tests.support.stack_releases import (
    as_stack,
    deploy,
    fates,
    phases,
    roll_back,
    running,
    workload,
)
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.events.groups import PodCreated
from tidelog.shared.model.log.inputs import Deploy
from tidelog.shared.model.workloads.group import Resize


def test_an_autoscalers_size_outlives_a_release_a_failure_and_a_rollback(fresh):
    def app(version):
        return [d.service(), workload("web", version, replicas=2), d.hpa()]

    deploy(fresh, app("v1"), wait=15)
    fresh.scale("deploy/web", 7)
    fates(fresh, web_v3=NEVER_READY)
    deploy(fresh, app("v2"), wait=15)
    deploy(fresh, app("v3"), timeout=5, wait=15)
    roll_back(fresh)
    assert phases(fresh) == ["Succeeded", "Succeeded", "Failed", "Succeeded"]
    assert (fresh.sizes, running(fresh)) == ([7], ["web_v1"])


@pytest.mark.parametrize("works", [False, True])
@pytest.mark.parametrize("canary", [False, True])
@pytest.mark.parametrize("asleep", [False, True])
def test_a_workload_at_zero_is_released_once_a_trial_pod_is_ready(fresh, asleep, canary, works):
    def app(version):
        web = d.rollout(d.routed(HOLD), 0, version) if canary else workload("web", version, 0)
        web = replace(web, spec=replace(web.spec, size=Resize(0)))
        scalers = [d.hpa(minimum=0, target=f"{web.kind}/web")] * asleep
        return [d.service(), d.service("trial"), web, *scalers]

    deploy(fresh, app("v1"), wait=15)
    fates(fresh, **{} if works else {"web_v2": NEVER_READY})
    deploy(fresh, app("v2"), timeout=30, wait=35)
    assert phases(fresh) == ["Succeeded", "Succeeded" if works else "Failed"]
    assert (len(fresh.events(PodCreated)), fresh.pods) == (2, [])
    fresh.scale("ro/web" if canary else "deploy/web", 1)
    assert running(fresh) == ["web_v2" if works else "web_v1"]


def test_a_stateful_set_goes_back_too(fresh):
    def app(version):
        pod = {"container": {"image": None, "command": ["db", version]}}
        return [manifests.document(manifests.workload("StatefulSet", pod, replicas=2))]

    deploy(fresh, app("v1"), wait=15)
    fates(fresh, web_v2=NEVER_READY)
    deploy(fresh, app("v2"), timeout=20, wait=25)
    assert phases(fresh) == ["Succeeded", "Failed"]
    assert [(d.version_of(pod), pod.ready) for pod in fresh.pods] == [("v1", True)] * 2


@pytest.mark.parametrize("works", [False, True])
@pytest.mark.parametrize("adds", [False, True])
def test_adding_or_dropping_a_canary_changes_the_kind_and_keeps_the_service_up(fresh, adds, works):
    def app(version, *, canary):
        web = d.rollout(d.routed(HOLD), 2, version) if canary else workload("web", version, 2)
        return [d.service(), web, *[d.service("trial")] * canary]

    deploy(fresh, app("v1", canary=not adds), wait=15)
    fates(fresh, web_v2=PodBehavior(ready_after=3) if works else NEVER_READY)
    deploy(fresh, app("v2", canary=adds), timeout=20, wait=0)
    for _ in range(100):
        assert running(fresh)
        fresh.run_for(0.25)
    assert phases(fresh)[-1] == ("Succeeded" if works else "Failed")
    assert running(fresh) == ["web_v2" if works else "web_v1"]


def test_a_renamed_database_never_runs_beside_itself(fresh):
    deploy(fresh, [workload("db", host_path=True)], wait=15)
    renamed = [workload("postgres", host_path=True)]
    assert "Deployment/db writes to the same data" in fresh.refusal(Deploy, as_stack(renamed))
    fresh.delete("deploy/db")
    deploy(fresh, renamed, wait=15)
    assert running(fresh) == ["postgres_v1"]
