"""A run from start to end, in virtual time."""

from itertools import pairwise
from math import nan

import pytest

from tests.support.analysis import metric, release, rollout, template, the_run
from tests.support.documents import document
from tidelog.services.gateway.views.descriptions import as_page
from tidelog.services.gateway.views.objects import as_object
from tidelog.services.gateway.views.tables import as_row
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.config.resources import SecretSpec
from tidelog.shared.model.events.analysis import JobStarted, Measured
from tidelog.shared.model.log import codec

GOOD, BAD, UNCLEAR, DOWN = 1, 0, 0.5, "it is down"
SECRET = {"name": "key", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "api"}}}


def web(name="check", path="", **fields):
    conditions = {"successCondition": "result == 1", "failureCondition": "result == 0"}
    return metric(name, {"web": {"url": f"http://127.0.0.1/{path}"}}, **conditions | fields)


def job(name="check", command=("test", "v"), **spec):
    pod = {"containers": [{"name": "a", "command": command}], "restartPolicy": "Never"}
    return metric(name, {"job": {"spec": {"template": {"spec": pod}, **spec}}})


def secret(scene):
    reference = scene.run(scene.backend.vault.put({"api": b"hunter2"}))
    return document("Secret", "keys", SecretSpec(("api",), reference))


@pytest.mark.parametrize(
    ("limits", "answers", "phase", "taken"),
    [
        ({"interval": None}, [GOOD], "Successful", 1),
        ({"count": 3}, [GOOD], "Successful", 3),
        ({"count": 3}, [GOOD, BAD], "Failed", 2),
        ({"failureLimit": 3}, [BAD, GOOD, BAD, BAD, GOOD, BAD], "Failed", 6),
        ({"count": 2, "failureLimit": 1}, [BAD, GOOD], "Successful", 2),
        ({"count": 2, "failureLimit": 2}, [BAD], "Inconclusive", 2),
        ({"inconclusiveLimit": 1}, [UNCLEAR], "Inconclusive", 2),
        ({"count": 1, "successCondition": ""}, [nan], "Inconclusive", 1),
        ({"count": 1}, [DOWN], "Error", 5),
        ({"count": 2}, [*[DOWN] * 4, GOOD, *[DOWN] * 4, GOOD], "Successful", 10),
        ({"consecutiveSuccessLimit": 2, "failureLimit": -1}, [GOOD, BAD, GOOD], "Successful", 4),
        ({"consecutiveSuccessLimit": 2, "failureLimit": -1, "count": 2}, [BAD, GOOD], "Failed", 2),
        (
            {"consecutiveSuccessLimit": 2, "failureLimit": 1, "count": 2},
            [BAD, GOOD],
            "Inconclusive",
            2,
        ),
    ],
)
def test_a_limit_trips_when_it_is_exceeded(scene, servers, limits, answers, phase, taken):
    servers.answers = list(answers)
    release(scene, template(web(**{"interval": "2s"} | limits)), wait=100)
    assert (the_run(scene).phase, len(servers.asked)) == (phase, taken)
    assert len(scene.events(Measured)) == taken


def test_the_interval_runs_from_the_end_of_a_measurement_but_an_error_waits_ten(scene, servers):
    servers.answers = [GOOD, DOWN, GOOD]
    release(scene, template(web(path="slow", initialDelay="5s", interval="1m", count=2)), wait=200)
    times = [the_run(scene).created - scene.entries[0].commit.now, *servers.times]
    assert [round(b - a) for a, b in pairwise(times)] == [5, 30 + 60, 30 + 10]


def test_a_failure_aborts_the_rollout_and_why_leads_to_the_figures(scene, servers):
    servers.answers = [BAD]
    release(scene, template(web(), web("other", "slow")), wait=40)
    assert the_run(scene).summary == (
        "check: the result is 0, so the failure condition `result == 0` holds"
    )
    assert scene.why(the_run(scene))[:3] == ["AnalysisEnded", "Measured", "AnalysisStarted"]
    assert scene.sets == {"v1": 2, "v2": 0}
    assert [event.metric for event in scene.events(Measured)] == ["check"]


def test_a_dry_run_has_no_say_and_retention_keeps_more(scene, servers):
    checks = template(
        web("trial-a", successCondition="false"),
        web("long", interval="1s", count=15),
        web("longer", interval="1s", count=15),
        dryRun=[{"metricName": "trial.*"}],
    )
    release(scene, checks, measurementRetention=[{"metricName": "longer", "limit": 12}], wait=30)
    run = the_run(scene)
    assert (run.phase, scene.sets) == ("Successful", {"v1": 0, "v2": 2})
    assert [len(each.measurements) for each in run.progress.values()] == [1, 10, 12]


def test_arguments_come_from_defaults_the_rollout_and_the_versions(scene, servers):
    given = [
        {"name": "n", "value": "2"},
        {"name": "new", "valueFrom": {"podTemplateHashValue": "Latest"}},
        {"name": "old", "valueFrom": {"podTemplateHashValue": "Stable"}},
        {"name": "team", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['team']"}}},
    ]
    check = web(
        path="{{args.team}}/{{ args.old }}/{{args.new}}",
        interval="1s",
        count="{{args.n}}",
        successCondition="result == {{args.good}}",
    )
    defaults = [{"name": "n", "value": "9"}, {"name": "good", "value": "1"}, {"name": "team"}]
    inner = template(check, name="inner", cluster=True, args=defaults)
    outer = template(
        templates=[{"templateName": "inner", "clusterScope": True}, {"templateName": "checks"}]
    )
    release(scene, inner, outer, args=given, wait=10)
    old, new = (group.name.removeprefix("web-") for group in scene.all("rs"))
    assert [asked.url for asked, _ in servers.asked] == [f"http://127.0.0.1/shop/{old}/{new}"] * 2
    assert the_run(scene).phase == "Successful"


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"templates": [{"templateName": "gone"}]}, {}, "there is no AnalysisTemplate/gone"),
        ({"args": [{"name": "a"}]}, {}, "the argument a has no value"),
        ({"metrics": [web(path="{{args.b}}")]}, {}, "{{args.b}} has no value"),
        ({}, {"metrics": [web()]}, "two templates have a metric check"),
        (
            {"args": [{"name": "a", "value": "1"}]},
            {"args": [{"name": "a", "value": "2"}]},
            "disagree on the argument a",
        ),
        (
            {"metrics": [web(count="{{args.a}}")], "args": [{"name": "a", "value": "x"}]},
            {},
            "count is 'x'",
        ),
        (
            {"metrics": [web(successCondition="result == {{args.key}}")], "args": [SECRET]},
            {},
            "{{args.key}} is a secret, and would enter the log",
        ),
        ({"metrics": [metric()]}, {}, "no Service leads to both versions"),
    ],
)
def test_a_request_that_cannot_be_met_is_a_run_in_error(scene, servers, first, second, words):
    templates = (
        template(name="a", **{"metrics": [web()]} | first),
        template(name="b", **{"metrics": [web("other")]} | second),
    )
    release(scene, *templates, templates=[{"templateName": name} for name in "ab"], wait=5)
    assert (the_run(scene).phase, servers.asked, scene.sets) == ("Error", [], {"v1": 2, "v2": 0})
    assert words in the_run(scene).summary


def test_a_secret_is_read_only_to_measure(scene, servers):
    release(scene, template(web(path="{{args.key}}"), args=[SECRET]))
    assert "there is no Secret/keys with the key api" in the_run(scene).summary
    scene.apply(secret(scene), wait=15)
    assert [secrets for _, secrets in servers.asked] == [{"key": "hunter2"}]
    assert not any(b"hunter2" in codec.encode(entry.commit) for entry in scene.entries)


def test_a_reading_that_nobody_took_is_sent_again_and_not_measured_again(scene, servers):
    release(scene, template(web(path="slow")))
    scene.kill("rollout-controller")
    scene.run_for(100)
    scene.start("rollout-controller")
    scene.run_for(10)
    assert (the_run(scene).phase, len(servers.asked), len(scene.events(Measured))) == (
        "Successful",
        1,
        1,
    )


def test_restarts_neither_lose_nor_double_a_measurement(scene):
    release(scene, template(web(path="slow", interval="5s", count=3)))
    for service in ("metrics", "rollout-controller") * 2:
        scene.kill(service)
        scene.start(service)
        scene.run_for(19)
    scene.run_for(200)
    assert (the_run(scene).phase, len(scene.events(Measured))) == ("Successful", 3)


def test_a_run_that_is_stopped_before_a_good_measurement_has_not_passed(scene):
    strategy = {"canary": {"steps": [{"analysis": {"templates": [{"templateName": "checks"}]}}]}}
    release(scene, template(web(initialDelay="1h")), strategy=strategy)
    scene.apply(rollout("v1", strategy))
    assert the_run(scene).phase == "Inconclusive"


def test_runs_and_their_pods_go_with_their_rollout(scene, servers):
    release(scene, template(job(), web("web", interval="1s")))
    scene.delete("rollout/web", wait=5)
    asked = len(servers.asked)
    scene.run_for(10)
    assert (scene.all("AnalysisRun"), scene.all("Pod"), len(servers.asked)) == ([], [], asked)


def job_pods(scene):
    return [pod for pod in scene.world.all(Pod) if pod.owner.kind == "AnalysisRun"]


def set_job_fate(scene, **pod_behavior):
    scene.set_fate(
        lambda pod: (
            PodBehavior(**pod_behavior) if pod.owner.kind == "AnalysisRun" else PodBehavior()
        )
    )


def test_each_measurement_of_a_job_is_a_pod_that_is_cleared_away(scene):
    set_job_fate(scene, completes=True)
    release(scene, template(job() | {"interval": "5s", "count": 2}), wait=20)
    assert (the_run(scene).phase, len(scene.events(JobStarted))) == ("Successful", 2)
    assert job_pods(scene) == []


def test_a_job_fails_once_it_is_out_of_tries(scene):
    release(scene, template(job(backoffLimit=1)))
    scene.kill_pod(*job_pods(scene))
    scene.run_for(1)
    assert the_run(scene).phase == "Running"
    scene.kill_pod(*job_pods(scene))
    scene.run_for(1)
    assert (the_run(scene).phase, job_pods(scene)) == ("Failed", [])
    assert "was killed by signal 9" in the_run(scene).summary


def test_a_job_fails_at_its_deadline(scene):
    release(scene, template(job(activeDeadlineSeconds=20)), wait=25)
    assert "did not end within 20s" in the_run(scene).summary
    assert (the_run(scene).phase, job_pods(scene)) == ("Failed", [])


def test_a_job_whose_pod_is_deleted_is_tried_again(scene):
    release(scene, template(job()))
    set_job_fate(scene, completes=True)
    scene.delete(f"pod/{job_pods(scene)[0].name}", wait=15)
    assert [event.measurement.verdict for event in scene.events(Measured)] == [
        "Error",
        "Successful",
    ]


def test_a_job_gets_a_secret_from_its_agent(scene):
    release(scene, template(job(command=["test", "--key={{args.key}}"]), args=[SECRET]))
    [container] = job_pods(scene)[0].template.spec.containers
    [variable] = container.env
    assert container.command[1] == f"--key=$({variable.name})"
    assert variable.value_from.secret_key_ref.key == "api"


def test_a_run_has_an_object_a_row_and_a_page(scene):
    release(scene, secret(scene), template(web(), job("job"), args=[SECRET]))
    seen = (scene.world, the_run(scene), scene.now)
    first, second = codec.plain(as_object(*seen))["status"]["metricResults"]
    assert (first["measurements"][0]["value"], second["phase"]) == ("1", "Running")
    assert as_row(*seen)["cells"]["STATUS"] == "Running"
    assert "the result is 1, so `result == 1` holds" in str(as_page(*seen))


def test_apply_warns_of_a_template_that_is_not_there(scene):
    strategy = {"canary": {"analysis": {"templates": [{"templateName": "checks"}]}}}
    [warning] = scene.apply(rollout("v1", strategy)).warnings
    assert "there is no AnalysisTemplate/checks" in warning.message
    assert scene.apply(rollout("v1", strategy), template(web())).warnings == ()


def test_apply_warns_of_a_background_analysis_that_no_step_starts(scene):
    def warnings(first):
        analysis = {"templates": [{"templateName": "checks"}], "startingStep": first}
        canary = {"steps": [{"setWeight": 50}, {"pause": {}}], "analysis": analysis}
        return scene.apply(rollout("v1", {"canary": canary}), template(web())).warnings

    assert warnings(2) == ()
    assert [each.message for each in warnings(3)] == [
        "3 is past the last of 2 steps, so the analysis never runs"
    ]


def release_with_image(scene, image):
    pod = {"containers": [{"name": "a", "image": "{{args.image}}"}], "restartPolicy": "Never"}
    check = metric(provider={"job": {"spec": {"template": {"spec": pod}}}})
    release(scene, template(check, args=[{"name": "image", "value": image}]), wait=5)
    return the_run(scene)


def test_an_argument_may_give_a_jobs_image(scene):
    [pod] = scene.world.children(Pod, release_with_image(scene, "checks:2").uid)
    assert pod.template.spec.containers[0].image == "checks:2"


@pytest.mark.parametrize("image", ["", "a?b"])
def test_an_argument_that_leaves_no_image_starts_no_job(scene, image):
    run = release_with_image(scene, image)
    assert (run.phase, list(scene.world.children(Pod, run.uid))) == ("Error", [])
