"""Going back by hand, and the history of releases that allows it."""

from tests.services.rollout_controller.releases.observations import (
    V1,
    V2,
    migrations,
    pod_of,
    specs,
)
from tests.support.jobs import FAILS, job
from tests.support.stack_releases import (
    config,
    deploy,
    fates,
    hook,
    latest,
    phases,
    releases,
    roll_back,
    running,
    shop,
    workload,
)
from tidelog.shared.model.log.inputs import Delete, Rollback


def test_a_changed_config_map_is_a_new_revision_that_a_rollback_undoes(live):
    deploy(live, shop(VERSION="v1", COLOR="red"), wait=15)
    assert [str(change) for change in releases(live)[-1].spec.changes] == [
        "ConfigMap/env (key COLOR)",
        "Deployment/worker (ConfigMap/env)",
    ]
    assert "COLOR" in pod_of(live, "worker_v1").template.pins.config[0].data
    roll_back(live)
    assert pod_of(live, "worker_v1").template.pins.config[0].data == {"VERSION": "v1"}
    assert live.get("cm/env").spec.data == {"VERSION": "v1"}


def test_a_rollback_goes_to_the_good_release_before_the_running_one_at_once(live):
    before = specs(live)
    deploy(live, shop("v2"))
    fates(live, migrate_v3=FAILS)
    deploy(live, shop("v3"), wait=5)
    assert roll_back(live, wait=2).results[0].note == "goes back to release 1"
    assert (latest(live)["phase"], latest(live)["rollbackTo"]) == ("Succeeded", 1)
    assert (running(live), specs(live), migrations(live)) == (V1, before, 3)
    roll_back(live, 2, wait=2)
    assert running(live) == V2
    assert roll_back(live, 2).results[0].verb == "unchanged"


def test_a_rollback_stops_a_release_in_progress(live):
    deploy(live, shop("v2"), wait=5)
    roll_back(live)
    assert (phases(live), running(live)) == (["Succeeded", "Superseded", "Succeeded"], V1)


def test_an_ordinary_job_runs_once_and_going_back_does_not_start_it(fresh):
    once = job("seed", pod={"containers": [{"name": "app", "command": ["work", "v1"]}]})
    deploy(fresh, [config(A="1"), workload("a"), once], wait=15)
    deploy(fresh, [config(A="2"), workload("a"), once], wait=15)
    fresh.delete("job/seed")
    roll_back(fresh)
    assert (phases(fresh), migrations(fresh)) == (["Succeeded"] * 3, 1)


def test_a_rollback_with_nowhere_to_go_is_refused(live):
    fates(live, migrate_v2=FAILS)
    deploy(live, shop("v2"), wait=5)
    stack = live.get("stack/shop").ref
    assert "there is no earlier good release" in live.refusal(Rollback, stack)
    assert "release 2 did not succeed. Choose from 1" in live.refusal(Rollback, stack, 2)
    assert "there is no release 9" in live.refusal(Rollback, stack, 9)


def test_old_releases_are_dropped_but_not_the_last_good_ones(fresh):
    fates(fresh, migrate_bad=FAILS)
    for number in range(20):
        deploy(fresh, [config(N=str(number)), hook("v1" if number < 7 else "bad")], wait=1)
    assert [each.number for each in releases(fresh)] == [*range(3, 8), *range(11, 21)]
    assert fresh.get("cm/env").spec.data == {"N": "6"}


def test_deleting_a_stack_midway_deletes_its_releases_and_all_that_they_made(live):
    deploy(live, [*shop("v2"), workload("extra")], wait=25)
    assert "is in progress" in live.refusal(Delete, (releases(live)[-1].ref,))
    live.delete("stack/shop", wait=5)
    assert {each.kind for each in live.world.resources.values()} == {"Host", "Namespace"}
