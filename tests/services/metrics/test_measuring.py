import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.metrics import alarm, message
from tidelog.services.metrics.ingest.validation import SHOWN_REASONS, IngestStats, check
from tidelog.services.metrics.readings.alarm_datapoints import cadence_of, read_alarm, watch_of
from tidelog.services.metrics.series import LIVE_SECONDS, RESERVED_SERIES, LiveSeries, series_of
from tidelog.services.metrics.storage.buckets import Point
from tidelog.services.metrics.storage.windows import Cadence, Watch, Window, Windows
from tidelog.shared.model.common.selector import parse_selector
from tidelog.shared.model.config.resources import SettingsSpec

NOW = 1_798_171_200


def checked(*messages, live=None, now=NOW, watched=(), **settings):
    live = LiveSeries() if live is None else live
    return check(
        [(now, m) for m in messages],
        SettingsSpec(**settings),
        live,
        lambda series: [series] * (series in watched),
    )


def points(watcher, *messages, time=NOW):
    """Each datapoint, as its start in seconds from the reading's time, and its value."""
    window, windows = Window(watch_of(watcher), time), Windows()
    windows.add(window)
    windows.take_points(checked(*messages, now=time - 0.5).points)
    return [(p.start - time, p.value) for p in read_alarm(watcher, window, time).datapoints]


def test_a_period_holds_its_start_and_not_its_end():
    samples = [message(1, time=NOW - 10), message(2, time=NOW - 10.001), message(4, time=NOW)]
    assert points(alarm(period=10), *samples) == [(-20, 2), (-10, 1)]


def test_a_reading_has_two_spare_periods():
    samples = [message(age, time=NOW - age) for age in range(1, 9)]
    assert [value for _, value in points(alarm(evaluation_periods=3), *samples)] == [5, 4, 3, 2, 1]


def test_a_long_period_slides_by_the_minute():
    watcher, sample = alarm(period=300, evaluation_periods=1), message(time=NOW - 200)
    assert points(watcher, sample, time=NOW + 60) == [(-300, 1)]
    assert points(watcher, sample, time=NOW + 120) == [(-600, 1)]


def test_an_average_is_never_a_mean_of_means():
    samples = [message(0, time=NOW - 100), *[message(4, time=NOW - 10)] * 3]
    assert points(alarm(period=120, statistic="Average"), *samples) == [(-120, 3)]


@pytest.mark.parametrize(
    ("statistic", "expected"), [("Sum", 41), ("SampleCount", 10), ("Minimum", 1), ("Maximum", 9)]
)
def test_a_pre_aggregated_sample_counts_as_all_that_it_stands_for(statistic, expected):
    summed = {"sampleCount": 3, "sum": 15, "minimum": 2, "maximum": 9}
    samples = [
        message(4),
        message(None, values=[1, 2]),
        message(None, values=[5, 4, 100], counts=[3, 1, 0]),
        message(None, values=[100], counts=[0], time=NOW - 2),
        message(None, statisticValues=summed),
    ]
    assert points(alarm(statistic=statistic), *samples) == [(-1, expected)]


def test_a_series_is_its_namespace_its_name_and_all_its_dimensions():
    samples = [
        message(1, dimensions={"b": "2", "a": "1"}),
        message(2, dimensions={"a": "1"}),
        message(4, dimensions={"a": "1", "b": "2", "c": "3"}),
        message(8, dimensions={"a": "1", "b": "2"}, namespace="shop"),
        message(16, dimensions={"a": "1", "b": "2"}, name="depth"),
        message(32),
    ]
    assert points(alarm(dimensions={"a": "1", "b": "2"}), *samples) == [(-1, 1)]


@pytest.mark.parametrize(
    ("unit", "expected"), [(None, [7]), ("Count", [2]), ("None", [1]), ("Percent", [])]
)
def test_an_alarm_reads_its_own_unit_or_else_all(unit, expected):
    samples = [message(1), message(2, unit="Count"), message(4, unit="Bytes")]
    assert [value for _, value in points(alarm(unit=unit), *samples)] == expected


@pytest.mark.parametrize(("namespace", "expected"), [("AWS/EC2", 2), ("tidelog", 2), ("shop", 1)])
def test_a_built_in_series_is_looked_for_in_the_alarms_own_namespace(namespace, expected):
    samples = [
        message(1, namespace=namespace, dimensions={"g": "web"}),
        message(2, namespace=namespace, dimensions={"g": "web", "namespace": "staging"}),
    ]
    watcher = alarm("staging", namespace=namespace, dimensions={"g": "web"})
    assert points(watcher, *samples) == [(-1, expected)]


@pytest.mark.parametrize(("period", "width"), [(1, 1), (45, 45), (60, 60), (90, 30), (3600, 60)])
def test_buckets_are_no_finer_than_the_alarm_needs(period, width):
    assert watch_of(alarm(period=period)).width == width


def test_a_reading_waits_a_moment_for_samples_in_flight():
    assert cadence_of(alarm(period=10)).latest(NOW + 0.1) == NOW - 10
    assert cadence_of(alarm(period=10)).latest(NOW + 0.3) == NOW


@given(st.integers(1, 200), st.integers(1, 4))
def test_a_track_holds_no_more_than_its_span(period, periods):
    window, windows = (
        Window(watch_of(alarm(period=period, evaluation_periods=periods)), NOW),
        Windows(),
    )
    windows.add(window)
    every = [
        Point(window.watch.series, time, 1.0, time) for time in range(NOW - 2000, NOW + 2000, 7)
    ]
    windows.take_points(every)
    window.slide(NOW + 2000)
    assert len(window.periods(0, 2 * NOW, 1)) <= window.watch.span / window.watch.width + 2


def test_a_selector_watches_every_series_that_matches_and_keeps_them_apart():
    selector = parse_selector("queue in (a,b)")
    window = Window(Watch.matching("default", "Depth", selector, width=1, span=10), NOW)
    samples = [
        message(1, dimensions={"queue": "a"}),
        message(2, dimensions={"queue": "a"}, unit="Count"),
        message(4, dimensions={"queue": "b", "host": "x"}),
        message(8, dimensions={"queue": "c"}),
        message(16, dimensions={"queue": "a"}, name="Other"),
        message(32, dimensions={"queue": "a"}, time=NOW - 2),
    ]
    Windows([window]).take_points(checked(*samples).points)
    assert window.summary(NOW - 1, NOW + 1).total == 7
    assert window.summary(NOW - 5, NOW + 1, {"queue": "a"}).total == 35
    assert [(dimensions, bucket.total) for dimensions, bucket in window.each(NOW, NOW + 1)] == [
        ({"host": "x", "queue": "b"}, 4),
        ({"queue": "a"}, 3),
    ]


def test_a_new_series_over_the_limit_is_refused_and_the_live_ones_carry_on():
    samples, rejected, _, _ = checked(*(message(name=name) for name in "abca"), max_series=2)
    assert [point.series.split()[1] for point in samples] == ["a", "b", "a"]
    (reason,) = rejected
    assert reason.startswith("'c': a new series, over the limit of 2 live series (maxSeries)")


def test_a_flood_of_series_does_not_blind_an_alarm():
    watched = [series_of("default", "c", {}, None)]
    samples, *_ = checked(*(message(name=name) for name in "abc"), max_series=2, watched=watched)
    assert len(samples) == 3


def by_id(name, count, **fields):
    return [message(name=name, dimensions={"id": str(n)}, **fields) for n in range(count)]


def test_one_metric_cannot_take_the_room_of_the_others():
    points, rejected, _, _ = checked(*by_id("flood", 300), *by_id("orders", 10), max_series=100)
    assert sum("orders" in point.series for point in points) == 10
    assert rejected.total() == 200


def test_many_small_metrics_are_bounded_too():
    assert len(checked(*(message(name=f"m{n}") for n in range(99)), max_series=10).points) == 20


def test_built_in_series_get_through_at_the_limit():
    messages = [message(name="a"), *by_id("cpu", 50, namespace="tidelog")]
    assert len(checked(*messages, max_series=1).points) == 51


def test_a_watched_metric_that_floods_takes_only_its_own_reserve():
    live, settings = LiveSeries(), SettingsSpec(max_series=1)
    messages = [(NOW, each) for each in (*by_id("flood", RESERVED_SERIES + 9), message())]
    while messages:
        found = check(messages, settings, live, lambda series: [series.split()[1]])
        del messages[: found.messages]
    assert (found.rejected.total(), found.over_limit) == (8, {("default", "flood"): NOW})
    assert found.points[-1].series == series_of("default", "Depth", {}, None)


def test_long_series_reach_the_limit_sooner():
    dimensions = {str(number): "x" * 255 for number in range(30)}
    messages = [message(name=f"m{number}", dimensions=dimensions) for number in range(10)]
    assert len(checked(*messages, max_series=9).points) == 2


def test_a_series_that_goes_silent_stops_being_live():
    live = LiveSeries()
    checked(message(name="a"), message(name="b"), live=live)
    checked(message(name="b"), live=live, now=NOW + 100)
    live.expire(NOW + LIVE_SECONDS)
    _, rejected, _, _ = checked(message(name="c"), message(name="d"), live=live, max_series=2)
    assert [reason[:3] for reason in rejected] == ["'d'"]


def test_repeats_of_a_mistake_are_counted_together():
    stats = IngestStats()
    stats.add(checked(message(), message(time=1)), NOW - 5)
    stats.add(checked(message(time=2)), NOW)
    shown = stats.shown()
    assert (shown["accepted"], shown["rejected"]) == (1, 2)
    assert [(r["count"], r["last"]) for r in shown["rejections"]] == [(2, "2026-12-25T04:00:00Z")]


def test_only_the_latest_reasons_are_kept():
    stats = IngestStats()
    stats.add(checked(*(message("?", name=f"m{number}") for number in range(100))), NOW)
    shown = stats.shown()
    assert (shown["rejected"], len(shown["rejections"])) == (100, SHOWN_REASONS)
    assert shown["rejections"][0]["reason"].startswith("'m99'")


@pytest.mark.parametrize(("arrival", "counts"), [(0.7, True), (0.701, False), (9, True)])
def test_a_late_reading_holds_what_had_arrived_and_what_another_clock_timed(arrival, counts):
    watch = Watch.exactly("default", "Depth", {}, width=1, span=10)._replace(
        cadence=Cadence(1, 0.7)
    )
    window = Window(watch, NOW)
    window.take(Point(watch.series, NOW, 1.0, NOW + arrival))
    window.admit(NOW + 0.7, now=NOW + 0.9)
    assert window.summary(NOW, NOW + 1).count == counts
    window.admit(NOW + 1.7, now=NOW + 1.7)
    assert window.summary(NOW, NOW + 1).count == 1
