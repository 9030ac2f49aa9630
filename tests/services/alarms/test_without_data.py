import pytest

from tests.support.documents import alarm
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.events.alarms import AlarmExplained

ORDERS = {"queue": "orders"}


def reason(scene):
    return scene.get("alarm/high").reason


def send(scene, seconds, name="load", value=90, **fields):
    for _ in range(seconds):
        scene.publish(Sample(name, value, **fields))
        scene.run_for(1)


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        (
            {"dimensions": ORDERS | {"host": "a"}},
            "{host=a,queue=orders}, also has the dimension host",
        ),
        ({"dimensions": {}}, "default/load, lacks the dimension queue"),
        ({"dimensions": {"queue": "Orders"}}, "has queue=Orders, not orders"),
        ({"unit": "Bytes"}, "has the unit Bytes, not Count"),
        ({"unit": None}, "has no unit, not Count"),
        ({"namespace": "shop"}, "has the namespace shop, not default"),
        ({"name": "Load"}, "has the name Load, not load"),
        ({"name": "loads"}, "has the name loads, not load"),
        ({"name": "laod"}, "has the name laod, not load"),
    ],
)
def test_an_alarm_with_no_data_names_the_near_miss(scene, sample, words):
    scene.apply(alarm(dimensions=ORDERS, unit="Count"))
    scene.publish(Sample("cost", 1, dimensions=ORDERS, unit="Count"))
    send(scene, 3, **{"dimensions": ORDERS, "unit": "Count"} | sample)
    assert scene.get("alarm/high").state == "INSUFFICIENT_DATA"
    assert reason(scene).endswith(words)
    assert scene.why(scene.get("alarm/high")) == ["AlarmExplained", "Created", "user"]


def test_an_alarm_that_has_only_met_silence_says_so(scene):
    scene.apply(alarm(), wait=30)
    assert reason(scene) == "it has had no data yet"


def test_the_nearest_of_many_is_named(scene):
    queues = [{"queue": f"q{n}", "host": "a"} for n in range(300)]
    others = [{"queue": "billing"}, *queues, ORDERS | {"host": "a"}]
    scene.publish(*(Sample("load", 1, dimensions=each) for each in others))
    scene.apply(alarm(dimensions=ORDERS), wait=5)
    assert "{host=a,queue=orders}" in reason(scene)


def test_a_standing_mistake_is_written_once_and_silence_never(scene):
    scene.apply(alarm(period=10))
    for pod in range(100):
        send(scene, 2, dimensions={"pod": f"web-{1000 - pod}"})
    scene.run_for(1200)
    assert len(scene.events(AlarmExplained)) == 1


def test_a_series_that_only_fell_silent_blames_no_other(scene):
    scene.apply(alarm(dimensions=ORDERS))
    send(scene, 3, dimensions=ORDERS)
    send(scene, 10, dimensions={"queue": "billing"})
    assert reason(scene) == "Average of load had no data"


def test_an_alarm_that_is_ok_only_for_want_of_data_says_so_until_it_has_some(scene):
    scene.apply(alarm(treat_missing_data="notBreaching"))
    send(scene, 3, dimensions=ORDERS)
    assert "also has the dimension queue" in reason(scene)
    send(scene, 65, value=5)
    assert (scene.get("alarm/high").state, len(scene.events(AlarmExplained))) == ("OK", 2)
    assert reason(scene).startswith("Average of load was 5, 5")


def test_a_corrected_alarm_drops_its_old_reason(scene):
    scene.apply(alarm())
    send(scene, 3, dimensions=ORDERS)
    scene.apply(alarm(metric_name="other"), wait=3)
    assert reason(scene) == "Average of other had no data"


def test_samples_that_come_too_late_are_named(scene):
    scene.apply(alarm())
    send(scene, 3, time=scene.now - 90)
    assert "its samples come 90s after their time" in reason(scene)


def p90(**fields):
    return alarm(statistic=None, extended_statistic="p90", **fields)


def test_a_percentile_of_negative_values_says_why_there_is_none(scene):
    scene.apply(p90())
    send(scene, 3, value=-1)
    assert "give no percentiles" in reason(scene)


@pytest.mark.parametrize(("treatment", "state"), [("evaluate", "ALARM"), ("ignore", "OK")])
def test_too_few_samples_keep_the_state_where_the_alarm_ignores_them(scene, treatment, state):
    scene.apply(p90(evaluate_low_sample_count_percentile=treatment))
    send(scene, 3, value=None, values=[10, 500], counts=[90, 10])
    assert reason(scene).startswith("p90 of load was 10.0")
    send(scene, 70, value=500)
    assert (scene.get("alarm/high").state, scene.events(AlarmExplained)) == (state, [])


def test_an_alarm_that_never_had_enough_samples_says_so(scene):
    scene.apply(p90(evaluate_low_sample_count_percentile="ignore"))
    send(scene, 3)
    assert reason(scene) == "p90 of load had too few samples to be judged"


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        ({"dimensions": ORDERS | {"host": "a"}}, "also has the dimension host"),
        ({"dimensions": {}}, "lacks the dimension queue"),
        ({"dimensions": {"queue": "Orders"}}, "has queue=Orders, not orders"),
        ({"unit": "Bytes"}, "has the unit Bytes, not Count"),
        ({"namespace": "shop"}, "has the namespace shop, not default"),
        ({"name": "loads"}, "has the name loads, not load"),
    ],
)
def test_a_metric_that_used_to_work_has_its_near_miss_at_once(scene, sample, words):
    right = {"dimensions": ORDERS, "unit": "Count"}
    scene.apply(alarm(**right))
    send(scene, 3, **right)
    send(scene, 8, **right | sample)
    assert reason(scene).endswith(words)


def test_a_series_that_fell_silent_with_the_watched_one_is_no_near_miss(scene):
    scene.apply(alarm(dimensions=ORDERS))
    send(scene, 3, dimensions=ORDERS | {"host": "a"})
    send(scene, 3, dimensions=ORDERS)
    scene.run_for(10)
    assert reason(scene) == "Average of load had no data"


def test_a_series_that_has_yet_to_fill_a_period_blames_no_other(scene):
    scene.apply(alarm(dimensions=ORDERS, period=10))
    for _ in range(3):
        send(scene, 1, dimensions=ORDERS)
        send(scene, 1, dimensions=ORDERS | {"host": "a"})
    scene.apply(alarm(dimensions=ORDERS, period=60), wait=2)
    assert "nearest" not in reason(scene)


def test_a_series_that_reported_beside_the_watched_one_is_named_once_that_stops(scene):
    both = [Sample("load", 90, dimensions=each) for each in (ORDERS, ORDERS | {"host": "a"})]
    scene.publish(*both)
    scene.apply(alarm(dimensions=ORDERS, period=5), wait=0)
    for _ in range(15):
        scene.publish(*both)
        scene.run_for(1)
    send(scene, 30, dimensions=ORDERS | {"host": "a"})
    assert reason(scene).endswith("also has the dimension host")
