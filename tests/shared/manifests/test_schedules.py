import os
import subprocess
import sys
from itertools import islice

import pytest

from tests.support.manifests import document, error, resource, warning
from tidelog.shared.manifests.kinds.table import to_manifest
from tidelog.shared.model.common.cron import times_after

HPA = {"kind": "HorizontalPodAutoscaler", "name": "web"}


def action(**spec):
    usual = {
        "target": {"kind": "AutoScalingGroup", "name": "web"},
        "recurrence": "0 9 * * mon-fri",
        "desiredCapacity": 3,
    }
    return resource("ScheduledAction", spec=usual | spec)


@pytest.mark.parametrize(("written", "meant"), [("SAT-SUN", "6,0"), ("mon-sun", "*")])
def test_a_range_of_weekdays_may_end_on_sunday(written, meant):
    recurrence = document(action(recurrence=f"0 9 * * {written}")).spec.recurrence
    given, wanted = (times_after(each, "UTC", 0) for each in (recurrence, f"0 9 * * {meant}"))
    assert list(islice(given, 9)) == list(islice(wanted, 9))


def test_times_are_kept_in_utc_and_read_back_the_same():
    read = document(action(startTime="2030-05-12 10:00:00+02:00", timeZone="Asia/Tokyo"))
    assert read.spec.start_time == "2030-05-12T08:00:00Z"
    assert document(to_manifest(read)) == read


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"recurrence": "0 0 9 * * *"}, "does not have five fields"),
        ({"recurrence": "0 24 * * *"}, "has a bad hour"),
        ({"recurrence": "0 0 30 2 *"}, "has a bad day-of-month"),
        ({"recurrence": "0 0 */31 * 1#5"}, "never comes"),
        ({"recurrence": None}, "never runs"),
        ({"timeZone": "Europe/Pari"}, "Did you mean Europe/Paris?"),
        ({"timeZone": "../../etc/passwd"}, "is not a time zone"),
        ({"startTime": "2030-05-12T08:00:00"}, "has no offset"),
        ({"startTime": "tomorrow"}, "is not a time"),
        ({"startTime": "9999-12-31T23:59:59-10:00"}, "out of range"),
        ({"startTime": "2030-01-02T00:00Z", "endTime": "2030-01-01T00:00Z"}, "not after"),
        ({"desiredCapacity": None}, "sets nothing"),
        ({"minSize": 4}, "outside minSize to maxSize"),
        ({"minSize": 3, "maxSize": 2}, "above maxSize"),
        ({"target": {"kind": "Deployment", "name": "web"}, "minSize": 1}, "has no bounds"),
        ({"target": HPA}, "Give minSize or maxSize"),
    ],
)
def test_an_action_that_cannot_work_is_refused(spec, words):
    assert words in error(action(**spec))


def test_two_day_fields_get_a_warning():
    assert "also on every weekday 0" in warning(action(recurrence="30 0 1 1,6,12 0"))


def test_time_zones_work_on_a_system_that_has_none():
    code = (
        "from tidelog.shared.model.common import cron; assert 'Asia/Tokyo' in cron.zone_names(); "
        "print(next(cron.times_after('0 10 * * *', 'Asia/Tokyo', 0)))"
    )
    environ = os.environ | {"PYTHONTZPATH": ""}
    assert subprocess.check_output([sys.executable, "-c", code], env=environ) == b"3600.0\n"
