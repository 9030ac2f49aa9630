"""Deploying again: with no change, as a dry run, or over a release in progress."""

from tests.services.rollout_controller.releases.observations import (
    V1,
    V2,
    migrations,
    pod_of,
    specs,
)
from tests.support.jobs import FAILS, RUNS
from tests.support.stack_releases import deploy, fates, latest, phases, running, shop, workload


def test_an_unchanged_deploy_writes_nothing(live):
    position = live.world.position
    [result] = deploy(live, shop()[::-1]).results
    assert (result.resource.name, result.verb, live.world.position) == (
        "shop.v1",
        "unchanged",
        position,
    )


def test_a_dry_run_writes_nothing_and_says_what_would_change(live):
    position = live.world.position
    results = deploy(live, shop("v2")[:-1], dry_run=True).results
    assert live.world.position == position
    assert [(str(each.resource), each.verb, each.note) for each in results] == [
        ("Release/shop.v2", "created", ""),
        ("ConfigMap/env", "configured", "key VERSION"),
        ("Job/migrate", "configured", "command"),
        ("Rollout/web", "configured", "command"),
        ("Deployment/worker", "configured", "command, ConfigMap/env"),
        ("CronJob/nightly", "deleted", ""),
    ]


def test_the_same_files_undo_a_change_by_hand_and_run_no_hook(live):
    live.delete("deploy/worker")
    deploy(live, shop())
    assert (phases(live), running(live), migrations(live)) == (["Succeeded"] * 2, V1, 1)


def test_a_repeated_deploy_follows_the_one_in_progress(live):
    deploy(live, shop("v2"), wait=5)
    assert deploy(live, shop("v2")).results[0].verb == "unchanged"
    assert (phases(live), migrations(live)) == (["Succeeded"] * 2, 2)


def test_a_second_deploy_waits_for_a_running_migration_and_then_overtakes(live):
    fates(live, migrate_v2=RUNS)
    for version in ("v2", "v3", "v4"):
        deploy(live, shop(version), wait=20)
    assert (phases(live)[1:], migrations(live)) == (["Progressing", "Superseded", "Pending"], 2)
    assert latest(live)["message"] == "waiting for the hook of release 2 to end"
    live.act(lambda: live.hosts["a"].complete(pod_of(live, "migrate_v2")))
    live.run_for(60)
    assert (phases(live)[1:], migrations(live)) == (["Superseded"] * 2 + ["Succeeded"], 3)
    assert running(live) == ["db_v1", "web_v4", "worker_v4"]


def test_a_failure_also_undoes_the_release_that_it_overtook(live):
    before = specs(live)
    deploy(live, [*shop("v2"), workload("extra")], wait=25)
    assert running(live) == sorted([*V2, "extra_v1"])
    fates(live, migrate_v3=FAILS)
    deploy(live, shop("v3"), wait=5)
    assert (phases(live)[1:], running(live), specs(live)) == (["Superseded", "Failed"], V1, before)
