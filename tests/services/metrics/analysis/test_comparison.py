"""The built-in provider, on samples like the router's."""

from tests.support import manifests
from tests.support.analysis import metric, release, service, template, the_run
from tidelog.services.metrics.storage.store import Epoch
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.events.analysis import AnalysisWaits, Measured


def traffic(
    scene, seconds, *, canary=100, stable=100, failing=(0, 0), times=(0.01, 0.01), by=("web", "web")
):
    """Each second's requests. Each pair is the canary's, then the stable version's."""
    hashes = [group.name.removeprefix("web-") for group in reversed(scene.all("rs"))]
    for _ in range(seconds):
        for version, requests, share, time, door in zip(
            hashes, (canary, stable), failing, times, by, strict=True
        ):
            where = {"namespace": "tidelog", "dimensions": {"service": door, "version": version}}
            errors = round(requests * share)
            if requests:
                scene.publish(
                    Sample(
                        "error_rate", values=[0, 1], counts=[requests - errors, errors], **where
                    ),
                    Sample("latency", values=[time], counts=[requests], unit="Seconds", **where),
                )
        scene.run_for(1)


def test_a_failing_canary_is_aborted_with_its_figures(scene):
    release(scene, service())
    traffic(scene, 5, failing=(0.2, 0))
    assert the_run(scene).summary == (
        "errors-and-latency: the canary failed 40 of 200 requests (20.0%) and the stable version "
        "0 of 200 (0.0%): more than 1% worse, beyond chance"
    )
    [measured] = scene.events(Measured)
    assert measured.measurement.comparison.canary.errors == 40
    assert scene.sets == {"v1": 2, "v2": 0}


def test_a_slow_canary_is_aborted(scene):
    release(scene, service())
    traffic(scene, 5, times=(0.4, 0.1))
    assert the_run(scene).phase == "Failed"
    assert "p95 latency is 400 ms and the stable version's 100 ms" in the_run(scene).summary


def traffic_in_flight(scene, *each_second):
    """Each pair is the canary's requests in flight, then the stable version's."""
    hashes = [group.name.removeprefix("web-") for group in reversed(scene.all("rs"))]
    for counts in each_second:
        for version, count in zip(hashes, counts, strict=True):
            where = {"service": "web", "version": version}
            scene.publish(Sample("concurrency", count, namespace="tidelog", dimensions=where))
        traffic(scene, 1)


def test_a_canary_is_not_promoted_while_its_requests_hang(scene):
    release(scene, service(), template(metric(provider={"tidelog": {"timeout": "40s"}})))
    traffic_in_flight(scene, *[(4 * second, 1) for second in range(45)])
    assert (the_run(scene).phase, scene.sets) == ("Inconclusive", {"v1": 1, "v2": 1})
    assert "the canary has not finished 1" in the_run(scene).summary


def test_long_connections_that_both_versions_have_are_not_taken_for_hangs(scene):
    release(scene, service())
    traffic_in_flight(scene, *[(500, 450)] * 13)
    assert the_run(scene).phase == "Successful"


def test_a_healthy_canary_is_promoted_once_it_has_had_enough_requests(scene):
    release(scene, service())
    traffic(scene, 8, times=(0.12, 0.1))
    assert the_run(scene).phase == "Running"
    traffic(scene, 5, times=(0.12, 0.1))
    assert (the_run(scene).phase, scene.sets) == ("Successful", {"v1": 0, "v2": 2})


def test_an_outage_that_hits_both_versions_is_not_held_against_the_canary(scene):
    release(scene, service())
    traffic(scene, 30, failing=(0.5, 0.5), times=(2, 2))
    assert the_run(scene).phase == "Running"


def test_a_few_requests_neither_pass_nor_fail_it_and_waiting_writes_little(scene):
    release(scene, service())
    traffic(scene, 1, canary=3, stable=9, failing=(1 / 3, 0))
    scene.run_for(590)
    assert "failed 1 of 3 requests" in the_run(scene).summary
    assert (the_run(scene).phase, len(scene.events(AnalysisWaits))) == ("Running", 1)
    scene.run_for(30)
    assert (the_run(scene).phase, scene.sets) == ("Inconclusive", {"v1": 1, "v2": 1})


def test_the_first_requests_replace_the_note_that_there_are_none(scene):
    release(scene, service(), wait=10)
    traffic(scene, 3, canary=5)
    assert "failed 0 of 5 requests" in the_run(scene).summary


def test_with_no_requests_it_never_passes(scene):
    release(scene, service(), template(metric(provider={"tidelog": {"timeout": "20s"}})), wait=30)
    assert the_run(scene).phase == "Inconclusive"
    assert "no HTTP requests through Service/web" in the_run(scene).summary


def test_a_restart_of_the_metrics_service_loses_no_request(scene):
    release(scene, service())
    traffic(scene, 5)
    scene.kill("metrics")
    scene.start("metrics")
    traffic(scene, 7)
    assert the_run(scene).phase == "Successful"
    assert scene.events(Measured)[0].measurement.comparison.canary.requests == 900


def test_a_stable_version_that_gets_nothing_now_is_judged_by_how_it_did_before(scene):
    release(scene, service(), template(metric(initialDelay="20s")))
    traffic(scene, 10, canary=0)
    scene.run_for(10)
    traffic(scene, 3, stable=0, failing=(0.2, 0))
    assert "and the stable version 0 of 1000" in the_run(scene).summary
    assert the_run(scene).phase == "Failed"


def test_in_the_background_it_catches_a_canary_that_goes_bad_later(scene):
    strategy = {"canary": {"analysis": {}, "steps": [{"setWeight": 50}, {"pause": {}}]}}
    release(scene, service(), strategy=strategy)
    traffic(scene, 40)
    assert (the_run(scene).phase, the_run(scene).has_passed) == ("Running", True)
    traffic(scene, 20, failing=(0.2, 0))
    assert (the_run(scene).phase, scene.sets) == ("Failed", {"v1": 2, "v2": 0})


def test_of_several_services_one_has_to_be_named(scene):
    release(scene, service(), service("admin"))
    assert "the Services admin and web each lead here" in the_run(scene).summary


def test_a_rollout_does_not_finish_on_a_background_run_that_has_seen_nothing(scene):
    strategy = {"canary": {"analysis": {}, "steps": [{"setWeight": 50}]}}
    release(scene, service(), strategy=strategy, wait=30)
    assert scene.sets == {"v1": 1, "v2": 1}
    traffic(scene, 13)
    assert (the_run(scene).phase, scene.sets) == ("Successful", {"v1": 0, "v2": 2})


def test_before_a_blue_green_switch_the_new_version_is_judged_by_its_preview(scene):
    block = {"activeService": "web", "previewService": "next", "prePromotionAnalysis": {}}
    release(scene, service(), service("next"), strategy={"blueGreen": block}, wait=10)
    assert "no HTTP requests through Service/next" in the_run(scene).summary
    traffic(scene, 5, failing=(0.2, 0), by=("next", "web"))
    assert the_run(scene).phase == "Failed"


def test_requests_from_before_lost_samples_are_not_judged(scene):
    release(scene, service())
    traffic(scene, 3, canary=5)
    scene.store.buffer.epoch = Epoch(scene.now)
    scene.run_for(2)
    traffic(scene, 5, failing=(0.2, 0))
    summary = the_run(scene).summary
    assert "as NATS was down, so earlier requests are not judged" in summary
    assert "(20.0%)" in summary


QUIET = {"lowTraffic": {}}


def quiet_traffic(scene, seconds, **figures):
    """Two requests a second, a quarter of them to the canary."""
    for _ in range(seconds // 2):
        traffic(scene, 1, canary=1, stable=3, **figures)
        scene.run_for(1)


def test_it_says_how_many_more_requests_it_needs_and_that_is_what_it_takes(scene):
    release(scene, service())
    traffic(scene, 30, canary=10, stable=30)
    assert "failed 0 of 190 requests" in the_run(scene).summary
    assert the_run(scene).summary.endswith("about 670 more requests, or about 70s at this rate")
    traffic(scene, 65, canary=10, stable=30)
    [measured] = scene.events(Measured)
    assert measured.measurement.verdict == "Successful"
    assert 190 + 660 <= measured.measurement.comparison.canary.requests <= 190 + 690


def test_it_says_so_if_the_timeout_comes_first(scene):
    release(scene, service())
    quiet_traffic(scene, 100)
    assert the_run(scene).summary.endswith("about 27m at this rate, but its timeout is 10m")


def test_on_low_traffic_it_passes_with_what_the_evidence_showed(scene):
    release(scene, service(), tidelog=QUIET)
    quiet_traffic(scene, 100)
    assert "it needs about 28 more requests, or about 55s at this rate" in the_run(scene).summary
    quiet_traffic(scene, 50)
    assert (the_run(scene).phase, scene.sets) == ("Successful", {"v1": 0, "v2": 2})
    assert the_run(scene).summary.endswith(
        "only rules out an error rate above 10% (99% confidence), and does not prove the latency"
    )


def test_with_enough_traffic_low_traffic_lowers_no_bar(scene):
    release(scene, service(), tidelog=QUIET)
    traffic(scene, 8)
    assert the_run(scene).phase == "Running"
    traffic(scene, 5)
    assert "that rules out an error rate above 1% " in the_run(scene).summary


def test_on_low_traffic_a_broken_canary_fails_within_seconds(scene):
    release(scene, service(), tidelog=QUIET)
    quiet_traffic(scene, 20, failing=(1, 0))
    assert the_run(scene).phase == "Failed"


def test_on_low_traffic_a_slow_canary_fails(scene):
    release(scene, service(), tidelog=QUIET)
    quiet_traffic(scene, 150, times=(0.4, 0.1))
    assert the_run(scene).phase == "Failed"


def test_on_low_traffic_no_requests_or_a_handful_are_no_pass(scene):
    release(scene, service(), tidelog=QUIET, wait=300)
    assert "no HTTP requests through Service/web; it needs about 70 more" in the_run(scene).summary
    quiet_traffic(scene, 20)
    scene.run_for(300)
    assert (the_run(scene).phase, scene.sets) == ("Inconclusive", {"v1": 1, "v2": 1})


def test_settings_that_could_have_no_effect_are_refused():
    def error(**analysis):
        strategy = {"canary": {"steps": [{"analysis": analysis}]}}
        return manifests.error(manifests.workload("Rollout", strategy=strategy))

    assert "after the timeout" in error(tidelog=QUIET | {"timeout": "1m"})
    assert "with no templates" in error(tidelog=QUIET, templates=[{"templateName": "checks"}])
