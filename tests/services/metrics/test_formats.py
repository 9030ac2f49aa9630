"""Influx line protocol, and Prometheus's text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tidelog.services.metrics.sources.exposition import Counters, Metric, read_lines
from tidelog.shared.messages.samples import read_samples
from tidelog.shared.model.config.resources import SettingsSpec

NOW = 1_798_171_200


def influx(text, **settings):
    good, rejections = read_samples(text.encode(), NOW, SettingsSpec(**settings))
    return [(s.name, s.value, s.dimensions, s.time - NOW) for s in good], rejections


def test_each_field_of_a_line_is_a_sample():
    fields = 'used=12i,free=7u,load=-1.5e2,ok=true,mode="a, b=1 \\"c\\"\nd",value=3'
    good, rejections = influx(f"mem,host=a {fields} {NOW - 2}000000000\n")
    values = {"mem_used": 12, "mem_free": 7, "mem_load": -150, "mem_ok": 1, "mem": 3}
    assert (good, rejections) == ([(n, v, {"host": "a"}, -2) for n, v in values.items()], [])


def test_escapes_comments_and_blank_lines_are_read():
    line = r"my\ disk,mount\=point=C:\Temp\ 1\,2 in\ use=1"
    good, _ = influx(f"# a=1\r\n\r\n{line}\r\n")
    assert good == [("my disk_in use", 1, {"mount=point": r"C:\Temp 1,2"}, 0)]


@pytest.mark.parametrize("zeros", [0, 3, 6, 9])
def test_a_lines_time_may_have_any_precision(zeros):
    assert influx(f"a value=1 {NOW - 5}{'0' * zeros}")[0] == [("a", 1, {}, -5)]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("b,host=a", "not Influx line protocol"),
        ("b value=1 yesterday", "not Influx line protocol"),
        ("b value=1,", "not Influx line protocol"),
        ("b,host value=1", "not Influx line protocol"),
        ("b value=NaN", "value: must be a number"),
        ("b value=1 12", "over 14 days old"),
        ("b,t=\x1b value=1", "control character"),
    ],
)
def test_a_bad_line_says_why_and_stops_no_other(line, reason):
    good, (rejection,) = influx(f"a value=1\n{line}\nc value=2")
    assert [name for name, *_ in good] == ["a", "c"]
    assert reason in rejection.reason


def test_lines_are_under_the_limit_of_a_message():
    assert "maxSamples" in influx("a x=1,y=2,z=3", max_samples_per_message=2)[1][0].reason


@given(st.text('a1 ,=\\"\n#i{}', max_size=30))
def test_no_text_makes_either_reader_fail_in_another_way(text):
    assert all(rejection.reason.isprintable() for rejection in influx(text)[1])
    try:
        scraped(text, text)
    except ValueError as error:
        refusal = str(error)
    else:
        refusal = "text format"
    assert refusal.endswith("text format")


def scrapes(*pages, types=""):
    counters = Counters(100)
    parsed = (dict(read_lines(types + page)) for page in pages)
    return [counters.metrics_from(page, NOW + 2 * n) for n, page in enumerate(parsed)]


def scraped(before, after, types=""):
    return scrapes(before, after, types=types)[-1]


def test_a_gauge_is_taken_as_it_is():
    page = '# HELP q Jobs.\nq{b="x\\"y",a="1", empty="",} 5 1798171200000\nnothing NaN'
    assert scraped("", page).values == {Metric("q", (("a", "1"), ("b", 'x"y'))): 5}


@pytest.mark.parametrize(
    ("before", "after", "rate"),
    [("hits 10", "hits 16", 3), ("hits 10", "hits 4", 2), ('hits{code="200"} 1', "hits 4", 2)],
)
def test_a_counter_becomes_a_rate_even_when_it_is_reset_or_new(before, after, rate):
    found = scraped(before, after, "# TYPE hits counter\n")
    assert found.values == {Metric("hits", (), is_rate=True): rate}


def test_a_first_page_gives_no_rate():
    assert scrapes("hits_total 1e6")[0].values == {}


@pytest.mark.parametrize("skipped", ["", "hits_total NaN", 'hits_total{code="500"} 0'])
def test_a_counter_that_skips_scrapes_is_no_burst(skipped):
    found = scrapes("hits_total 1000000", skipped, skipped, "hits_total 1000030")
    assert found[-1].values[Metric("hits", (), is_rate=True)] == 5
    assert found[1].incomplete == {"hits"}


def test_a_counter_that_the_first_page_lacked_is_no_burst():
    found = scrapes("", "hits_total 1000000", "hits_total 1000010")
    assert [list(each.values.values()) for each in found] == [[], [], [5]]


def test_a_histogram_that_skips_a_scrape_gives_only_its_new_observations():
    page = 't_bucket{le="1"} %d'
    found = scrapes(page % 1000, "", page % 1003, types="# TYPE t histogram\n")
    assert found[-1].histograms == {Metric("t", ()): {1: 3}}


def test_a_histogram_gives_its_new_observations():
    page = 't_bucket{le="0.1"} %d\nt_bucket{le="+Inf"} %d\nt_bucket{le="1"} %d\n'
    found = scraped(page % (5, 6, 6), page % (8, 12, 10), "# TYPE t histogram\n")
    assert found.histograms == {Metric("t", ()): {0.1: 3, 1: 3}}


@pytest.mark.parametrize("line", ["<html>", "b{code} 1"])
def test_a_page_in_another_format_is_refused_by_line(line):
    with pytest.raises(ValueError, match="line 2 is not"):
        dict(read_lines(f"a 1\n{line}"))
