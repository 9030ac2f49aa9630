"""A release goes in stages: hooks, canaries, the rest, and then pruning."""

import pytest
from msgspec.structs import replace

from tests.services.rollout_controller.releases.observations import (
    NEVER_READY,
    V2,
    migrations,
    order,
)
from tests.support import manifests
from tests.support.jobs import RUNS
from tests.support.stack_releases import (
    after,
    as_stack,
    config,
    deploy,
    fates,
    hook,
    http_app,
    latest,
    phases,
    running,
    shop,
    workload,
)
from tidelog.shared.model.log.inputs import Deploy


def test_the_order_is_what_hooks_need_then_hooks_then_canaries_then_the_rest(live):
    deploy(live, shop("v2")[::-1])
    assert order(live) == [
        "Deployment/db",
        "the hook Job/migrate",
        "Rollout/web",
        "Deployment/worker",
    ]
    assert (phases(live), running(live), migrations(live)) == (["Succeeded"] * 2, V2, 2)


def test_the_rest_waits_for_the_canary(live):
    deploy(live, shop("v2"), wait=10)
    assert running(live) == ["db_v1", "web_v1", "web_v2", "worker_v1"]
    assert [(each["state"], each["message"]) for each in latest(live)["workloads"]] == [
        ("Ready", "unchanged"),
        ("Ready", "completed"),
        ("Progressing", "step 2 of 2: pause for 20s"),
        ("Waiting", "waiting for its turn"),
    ]


def test_depends_on_orders_only_a_first_start(fresh):
    def app(version):
        return [after(workload("front", version), "api"), workload("api", version)]

    deploy(fresh, app("v1"), wait=15)
    assert order(fresh) == ["Deployment/api", "Deployment/front"]
    deploy(fresh, app("v2"), wait=15)
    assert order(fresh) == ["Deployment/front, Deployment/api"]


def test_a_hook_that_names_nothing_waits_for_what_keeps_data_and_hooks_go_by_weight(fresh):
    late = hook(
        name="seed", annotations={"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "5"}
    )
    app = [late, workload("worker"), hook(), workload("db", host_path=True)]
    deploy(fresh, app, wait=15)
    hooks = ["the hook Job/migrate", "the hook Job/seed"]
    assert order(fresh) == ["Deployment/db", *hooks, "Deployment/worker"]
    deploy(fresh, [*app, config(A="1")], wait=15)
    assert order(fresh) == ["Deployment/db", hooks[0], "Deployment/worker"]


def test_a_hook_of_a_deletion_is_not_run(fresh):
    wipe = hook(name="wipe", annotations={"helm.sh/hook": "pre-delete"})
    answer = deploy(fresh, [workload("worker"), wipe], wait=15)
    assert "it is not run" in answer.warnings[0].message
    assert (phases(fresh), fresh.all("job")) == (["Succeeded"], [])


@pytest.mark.parametrize(
    ("needs", "error"), [("nobody", "names nobody, which is not"), ("b", "has a cycle, ")]
)
def test_a_wrong_dependency_is_refused(fresh, needs, error):
    app = [after(workload("a"), needs), after(workload("b"), "a")]
    assert error in fresh.refusal(Deploy, as_stack(app))


def test_what_a_release_drops_is_pruned_only_once_it_has_succeeded_and_never_a_claim(fresh):
    claim = manifests.document(manifests.resource("PersistentVolumeClaim", spec=manifests.CLAIM))
    deploy(fresh, [workload("a"), workload("b"), claim], wait=15)
    deploy(fresh, [workload("a", "v2")], wait=5)
    assert running(fresh) == ["a_v2", "b_v1"]
    fresh.run_for(10)
    assert running(fresh) == ["a_v2"]
    fates(fresh, a_v3=NEVER_READY)
    deploy(fresh, [workload("a", "v3"), replace(claim, name="new")], timeout=5, wait=10)
    assert [(each.name, each.deleting) for each in fresh.all("pvc")] == [
        ("web", False),
        ("new", False),
    ]


def test_a_hook_does_not_replace_a_job_that_is_running(fresh):
    fates(fresh, migrate_v1=RUNS)
    fresh.apply(hook())
    deploy(fresh, [hook("v2"), workload("worker")], wait=5)
    assert latest(fresh)["reason"].startswith("Job/migrate is still running")
    assert migrations(fresh) == 1


def test_a_hook_does_not_take_another_stacks_job(fresh):
    job_of_another, stack = as_stack([hook()])
    fresh.apply(job_of_another, replace(stack, name="other"))
    assert "belongs to Stack/other" in fresh.refusal(Deploy, as_stack([hook("v2")]))


def test_a_release_ends_with_its_addresses(fresh):
    deploy(fresh, http_app("v1"), wait=15)
    [address] = latest(fresh)["addresses"]
    assert (address["resource"], address["url"]) == ("Service/web", "http://edge:80")
