import json
import math

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidelog.services.metrics.ingest.fast_path import FastPath
from tidelog.services.metrics.ingest.validation import check
from tidelog.services.metrics.series import LiveSeries
from tidelog.shared.messages.samples import MAX_BYTES, Sample, read_samples
from tidelog.shared.model.config.resources import SettingsSpec

NOW = 1_798_171_200.0
GOOD = b'{"name": "Depth", "value": 1}'
SUMMED = (
    b'{"name": "a", "statisticValues": {"sampleCount": %d, "sum": 4, "minimum": %d, "maximum": %d}}'
)


def read(body, **settings):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return read_samples(data, NOW, SettingsSpec(**settings))


def test_only_a_name_and_a_value_are_needed():
    assert read(GOOD) == ([Sample("Depth", 1, "default", {}, None, NOW)], [])


def test_every_field_is_kept():
    fields = {"namespace": "café", "dimensions": {"q": "a b"}, "unit": "Count", "time": NOW - 0.5}
    assert read({"name": "Depth", "value": -2.5, **fields}) == (
        [Sample("Depth", -2.5, **fields)],
        [],
    )


def test_null_is_the_same_as_left_out():
    nulls = dict.fromkeys(("namespace", "dimensions", "unit", "time"))
    assert read({"name": "Depth", "value": 1, **nulls}) == read(GOOD)


def test_a_byte_order_mark_is_passed_over():
    assert read(b"\xef\xbb\xbf" + GOOD) == read(GOOD)


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2026-12-25T04:00:00Z", NOW),
        ("2026-12-25t04:00:00.250000000z", NOW + 0.25),
        ("2026-12-25 05:00:00+01:00", NOW),
        (NOW + 7200, NOW + 7200),
        (NOW - 14 * 86400, NOW - 14 * 86400),
    ],
)
def test_a_time_becomes_epoch_seconds(time, expected):
    (sample,), _ = read({"name": "Depth", "value": 1, "time": time})
    assert sample.time == expected


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b'{"name": "a", "value": NaN}', "'a': value: must be a finite number"),
        (b'{"name": "a", "value": -Infinity}', "value: must be a finite number"),
        (b'{"name": "a", "value": 1e999}', "value: must be a finite number"),
        (b'{"name": "a", "value": 1e200}', "within ±2^360"),
        (b'{"name": "a", "value": %b}' % (b"9" * 5000), "value: must be a finite number"),
        (b'{"name": "a", "value": "1"}', "value: must be a number, not a string"),
        (b'{"name": "a", "value": true}', "value: must be a number, not a boolean"),
        (b'{"name": "a", "value": null}', "value: is missing"),
        (b'{"value": 1}', "name: is missing"),
        (b'{"name": 7, "value": 1}', "name: must be a string, not a number"),
        (b'{"name": "", "value": 1}', "name: is empty"),
        (b'{"name": "%b", "value": 1}' % (b"a" * 256), "name: is too long"),
        (b'{"name": "a\\u001b[2J", "value": 1}', "name: has a control character"),
        (b'{"name": "a\nb", "value": 1}', "name: has a control character"),
        (b'{"name": "a\x7f", "value": 1}', "name: has a control character"),
        (b'{"name": "caf\xe9", "value": 1}', "is not UTF-8"),
        (b'{"name": "\\ud800", "value": 1}', "is not UTF-8"),
        (b'{"name": "a", "value": 1, "namespace": ""}', "namespace: is empty"),
        (b'{"name": "a", "value": 1, "unit": 1}', "unit: must be a string"),
        (b'{"name": "a", "Value": 1}', "'Value': unknown field; did you mean value?"),
        (b'{"name": "a", "value": 1, "timestamp": 1}', "did you mean time?"),
        (b'{"name": "a", "value": 1, "tags": {}}', "the fields are name, value, namespace"),
        (b'{"name": "a", "value": 1, "dimensions": []}', "dimensions: must be an object"),
        (b'{"name": "a", "value": 1, "dimensions": {"n": 1}}', "dimensions.n: must be a string"),
        (b'{"name": "a", "value": 1, "dimensions": {"": "x"}}', "a dimension's name: is empty"),
        (b'{"name": "a", "value": 1, "dimensions": {"n": "\\t"}}', "dimensions.n: has a control"),
        (b'{"name": "a", "value": 1, "time": 1798171200000}', "epoch milliseconds"),
        (b'{"name": "a", "value": 1, "time": 1798171200000000000}', "epoch nanoseconds"),
        (b'{"name": "a", "value": 1, "time": 1798178401}', "not within the next 2 hours"),
        (b'{"name": "a", "value": 1, "time": NaN}', "not within the next 2 hours"),
        (b'{"name": "a", "value": 1, "time": 0}', "over 14 days old"),
        (b'{"name": "a", "value": 1, "time": "0001-01-01T00:00:00+23:00"}', "over 14 days old"),
        (b'{"name": "a", "value": 1, "time": "2026-12-25T04:00:00"}', "with a time zone"),
        (b'{"name": "a", "value": 1, "time": []}', "time: must be a number or a string"),
        (b'{"name": "a", "value": 1, "values": [1]}', "give only one of"),
        (b'{"name": "a", "value": 1, "counts": [1]}', "counts: must have one entry for each"),
        (b'{"name": "a", "values": [1, 2], "counts": [1]}', "counts: must have one entry"),
        (b'{"name": "a", "values": []}', "values: must have 1 to 1,000 entries"),
        (b'{"name": "a", "values": [1, NaN]}', "values: must be a finite number"),
        (b'{"name": "a", "values": ["1"]}', "each of values: must be a number"),
        (b'{"name": "a", "values": [1], "counts": [0.5]}', "counts: must be a whole number"),
        (b'{"name": "a", "values": [1], "counts": [-1]}', "counts: must be a whole number"),
        (b'{"name": "a", "statisticValues": {"sum": 1}}', "sampleCount: must be a number"),
        (b'{"name": "a", "statisticValues": {"Sum": 1}}', "did you mean sum?"),
        (SUMMED % (0, 1, 1), "sampleCount: must be a whole number from 1"),
        (SUMMED % (2, 3, 1), "the minimum is above the maximum"),
        (b"7", "a sample: must be an object, not a number"),
    ],
    ids=lambda case: repr(case[:50]),
)
def test_a_bad_sample_says_why_and_stops_no_other(bad, reason):
    good, (rejection,) = read(b"[%b, %b, %b]" % (GOOD, bad, GOOD))
    assert [sample.name for sample in good] == ["Depth", "Depth"]
    assert rejection.index == 1
    assert reason in rejection.reason
    assert rejection.reason.isprintable()


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "not JSON"),
        (b"Depth 91", "not JSON"),
        (GOOD + b"\n" + GOOD, "or an array"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * MAX_BYTES + GOOD, "over 4 MiB"),
    ],
    ids=lambda case: repr(case[:20]),
)
def test_an_unreadable_message_is_refused_whole(data, reason):
    good, (rejection,) = read(data)
    assert (good, rejection.index) == ([], None)
    assert reason in rejection.reason


def test_the_limits_are_settings_and_a_refusal_names_them():
    sample = {"name": "a", "value": 1, "dimensions": {"x": "1", "y": "2"}}
    assert len(read([sample] * 2, max_samples_per_message=2, max_dimensions=2)[0]) == 2
    assert "maxSamplesPerMessage" in read([sample] * 3, max_samples_per_message=2)[1][0].reason
    assert "maxDimensions" in read(sample, max_dimensions=1)[1][0].reason


scalars = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4)
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(max_size=2), scalars)
words = st.text("ab \x7f", max_size=3)
nearly_right = st.fixed_dictionaries(
    {"name": words, "value": st.floats() | st.integers()},
    optional={
        "namespace": words,
        "unit": words,
        "dimensions": st.dictionaries(words, words, max_size=2),
        "time": st.floats(NOW - 2e6, NOW + 1e4) | values,
    },
)
items = nearly_right | st.dictionaries(st.sampled_from(Sample.__struct_fields__), values) | values


@given(st.lists(items, max_size=3))
def test_a_sample_fares_the_same_whatever_is_beside_it(batch):
    """A bad neighbour sends the message down the slower of two paths, which must agree."""
    good, rejections = read(batch)
    assert len(good) + len(rejections) == len(batch)
    beside_bad = read([*batch, None])
    assert (beside_bad[0], beside_bad[1][:-1]) == (good, rejections)
    assert read(msgspec.json.encode(good)) == (good, [])


@given(st.lists(nearly_right, max_size=2), st.binary(max_size=8), st.integers(0, 80))
def test_no_bytes_make_it_raise(batch, noise, at):
    data = json.dumps(batch).encode()
    good, rejections = read(data[:at] + noise + data[at:])
    assert all(math.isfinite(sample.value + sample.time) for sample in good)
    assert all(r.reason.isprintable() and len(r.reason) < 500 for r in rejections)


def assert_shortcut_agrees(earlier, message, **limits):
    live, settings = LiveSeries(), SettingsSpec(**limits)
    check([(NOW - 1, each) for each in earlier], settings, live, bool)
    expected = check([(NOW, message)], settings, LiveSeries(), bool)
    assert check([(NOW, message)], settings, live, bool) == expected
    assert all(live.heard[point.series] == NOW for point in expected.points)
    return bool(FastPath(message, live, settings).points(NOW))


@given(st.lists(nearly_right, max_size=3))
def test_a_message_fares_the_same_once_its_series_are_known(batch):
    earlier = [json.dumps(sample | {"value": 1, "time": None}).encode() for sample in batch]
    assert_shortcut_agrees(earlier, json.dumps(batch).encode())


@pytest.mark.parametrize(
    ("more", "is_quick"),
    [
        ({"value": 2.5, "time": NOW - 5}, True),
        ({"value": 1e200}, False),
        ({"value": True}, False),
        ({"time": 0}, False),
        ({"time": NOW + 7201}, False),
        ({"time": NOW - 15 * 86400}, False),
        ({"counts": [1]}, False),
    ],
)
def test_a_known_series_is_spared_no_check_of_its_value_or_time(more, is_quick):
    message = json.dumps(json.loads(GOOD) | more).encode()
    assert assert_shortcut_agrees([GOOD], message) == is_quick


def test_a_known_series_is_spared_no_limit():
    assert not assert_shortcut_agrees([GOOD], b"[%b,%b]" % (GOOD, GOOD), max_samples_per_message=1)
    live, wide = LiveSeries(), b'{"name": "a", "value": 1, "dimensions": {"x": "1", "y": "2"}}'
    assert check([(NOW, wide)], SettingsSpec(), live, bool).points
    assert not check([(NOW, wide)], SettingsSpec(max_dimensions=1), live, bool).points
