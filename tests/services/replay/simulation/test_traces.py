from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidelog.services.replay.simulation.csv_values import BadTrace
from tidelog.services.replay.simulation.traces import Hints, read_trace

AT = datetime(2026, 3, 14, 13, 5, tzinfo=UTC).timestamp()
ROWS = [(AT, 1234.5), (AT + 300, 7)]
PLAIN = "time,value\n2026-03-14 13:05:00,1234.5\n2026-03-14 13:10:00,7\n"


def read(text, **hints):
    return read_trace(text.encode(), Hints(**hints))


def refusal(text, **hints):
    with pytest.raises(BadTrace) as caught:
        read(text, **hints)
    return f"{caught.value.line}: {caught.value}"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " | "),
        PLAIN.partition("\n")[2],
        f"Load in March\nExported,2026-04-01\n\n{PLAIN},\ntime,value\nTotal,1241.5\n",
        "sep=;\nZeit;Last\n14.03.2026 13:05;1.234,5\n14.03.2026 13:10;7\n",
        "2026-03-14 13:05   1234.5\n2026-03-14 13:10   7\n",
        'Date,Time,Requests\n3/14/26,1:05 PM,"1,234.50"\n3/14/26,1:10 PM,7\n',
        ",when,host,load\n0,2026-03-14T13:05:00Z,a,1234.5\n1,2026-03-14T14:10:00+01:00,a,7\n",
        "load;time\n1 234,5%;14 Mar 2026 13:05\n7%;14 Mar 2026 13:10\n",
        '"Mar 14, 2026 @ 13:10:00.000",7\n"Mar 14, 2026 @ 13:05:00.000",1.2345e3\n',
        "# by hand\n20260314T130500Z,1234.5\n# a lull\n20260314T131000Z,7\n",
        f"{AT:.0f},1234.5\n{AT + 300},7\n",
        f"value,Time\n1234.5,{AT * 1000:.0f}\n7,{(AT + 300) * 1000:.0f}\n",
        "Time,Date,Load\n13:05,2026-03-14,1234.5\n13:10,2026-03-14,7\n",
        "Took,At,Load\n5s,2026-03-14 13:05,1234.5\n6s,2026-03-14 13:10,7\n",
        f"timeouts,when\n1234.5,{AT:.0f}\n7,{AT + 300:.0f}\n",
        f"Time,Load,Window\n{AT:.0f},1234.5,5m\n{AT + 300:.0f},7,10m\n",
        "20260314 13:05:00,1234.5\n20260314 13:10:00,7\n",
        "Sat Mar 14 13:05:00 UTC 2026,1234.5\nSat Mar 14 01:10:00 PM UTC 2026,7\n",
        "14/Mar/2026:13:05:00 +0000,1234.5\n14/Mar/2026:14:10:00 +0100,7\n",
        "Date,Load\n46095.5451389,1234.5\n46095.5486111,7\n",
    ],
)
def test_a_trace_is_read_however_it_was_saved(text):
    trace = read(text)
    assert (trace.rows, trace.end) == (ROWS, AT + 600)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_it_is_read_in_any_usual_encoding(encoding):
    assert read_trace(PLAIN.replace("value", "Größe").encode(encoding)).rows == ROWS


@pytest.mark.parametrize(
    "text",
    [
        "0,5\n90,6",
        "0s,5\n1m30s,6",
        "00:00:00,5\n00:01:30,6",
        "minutes,load\n0,5\n1.5,6",
        "time (m),load\n0,5\n1.5,6",
        "elapsed (hrs),load\n0,5\n0.025,6",
        "second of day,load\n0,5\n90,6",
        "response time,seconds\n5,0\n6,90",
    ],
)
def test_times_can_count_from_the_start(text):
    assert read(text).rows == [(0, 5), (90, 6)]


def test_what_is_ambiguous_is_refused_with_the_option_that_settles_it():
    dates = "t,v\n01/02/2026,1\n01/03/2026,2"
    assert refusal(dates).startswith("2: '01/02/2026' could have the day or the month first")
    for order, days in (("mdy", 1), ("dmy", 28)):
        first, second = read(dates, date_order=order).rows
        assert second[0] - first[0] == days * 86400

    assert "--decimal" in refusal("0;1.234\n60;7")
    assert "--decimal" in refusal("01.03.2026\t1.200\n02.03.2026\t950")
    assert "--decimal" in refusal('0,"1,234"\n60,7')
    assert read("0;1.234\n60;7", decimal="comma").rows[0] == (0, 1234)
    assert read("0,1.234\n60,7").rows[0] == (0, 1.234)

    columns = "time,cpu,requests\n0,1,2\n60,3,4"
    assert "--column, with a number or one of 'cpu', 'requests'" in refusal(columns)
    assert read(columns, column="Requests").rows == read(columns, column="3").rows
    assert read(columns, column="3").rows == [(0, 2), (60, 4)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "it is empty"),
        ("time,value\n", "no row can be read"),
        ("value\n1\n2", "no row can be read"),
        (f"{PLAIN}2026-03-14 13:15:00,many", "4: 'many' is not a number"),
        (f"{PLAIN}soon,3\n2026-03-14 13:20:00,1", "4: 'soon' is not a time"),
        (f"{PLAIN}2026-02-30 13:15:00,1", "4: '2026-02-30 13:15:00' is not a time"),
        (f"{PLAIN}2026-03-14 13:15:00,1,5", "4: it has 3 cells, and not 2"),
        (f"{PLAIN}2062-03-14 13:15:00,1", "over 400 days"),
        (f"{PLAIN}2026-03-14 13:05:00,1", "comes again with another value"),
        ("0;1,5\n60;2.5", "Write them all in one way"),
        ("14. März 2026 13:05;5\n15. März 2026 13:10;6", "no row can be read"),
        ("offset,updates\n0,50\n60,70\n120,55", "1: the times could be column 2, or column 1"),
        ("50,0\n70,60\n55,120", "1: the times could be column 1, or column 2"),
        ("#,5m,1e9\n-,2026-03-14", "no row can be read"),
        ("0,1e999", "too large"),
        ("-5,1\n0,2", "not between 1970 and 3000"),
        ("PK\x03\x04", "Save it as CSV"),
    ],
)
def test_a_row_that_cannot_be_read_is_named(text, said):
    assert said in refusal(text)


def test_a_row_with_no_value_is_left_out_and_counted():
    trace = read("t,v\n0,1\n60,\n120,NaN\n180,2")
    assert trace.rows == [(0, 1), (180, 2)]
    assert trace.notes == ["Left out 2 rows with no value: the previous value is used."]


def test_a_column_that_is_mostly_empty_is_not_passed_over_for_another():
    assert read("t,cpu,value\n0,1,\n60,2,\n120,3,7").rows == [(120, 7)]
    assert "one of 'cpu', 'load'" in refusal("t,cpu,load\n0,1,\n60,2,\n120,3,7")


def test_a_first_row_with_no_time_is_not_left_out_in_silence():
    trace = read("t,v\nstart,4\n60,5\n120,6")
    assert trace.notes == ["Left out what comes before the first time, from line 2."]


def test_the_hour_that_comes_twice_is_told_apart_by_the_order_of_the_rows():
    times = ("01:30", "02:00", "02:30", "02:00", "02:30", "03:00")
    text = "".join(f"2026-10-25 {time},{n}\n" for n, time in enumerate(times))
    rows = read(text, zone=ZoneInfo("Europe/Berlin")).rows
    assert rows == [(rows[0][0] + 1800 * n, n) for n in range(6)]


def test_a_zones_abbreviation_counts_only_in_a_zone_that_goes_by_it():
    text = "2026-10-25 02:30 CET,2\n2026-10-25 02:30 CEST,1"
    assert "times in CET, which UTC was not in then. Give --time-zone" in refusal(text)
    first, second = read(text, zone=ZoneInfo("Europe/Berlin")).rows
    assert (first[1], second[0] - first[0]) == (1, 3600)
    assert read("2026-03-14 14:05:00 +0100 CET,1").rows == [(AT, 1)]


NUMBERS = ["", "0", "7", "1,5", "1.2.3", "-", "NaN", "1e9", "٣", "."]
TIMES = ["13/13/13", "2026-03-14", "25:61", "9:00", "5m", "1 Foo 2026", "20260230"]
CELLS = st.sampled_from([*NUMBERS, *TIMES, "9999-12-31 23:59:59-23:59", "value", "time", '"', "#"])


@settings(max_examples=150)
@given(st.lists(st.lists(CELLS, max_size=4), max_size=4), st.sampled_from(",;\t "))
def test_any_text_is_a_trace_or_is_refused(rows, separator):
    try:
        trace = read("\n".join(map(separator.join, rows)))
    except BadTrace:
        return
    assert trace.rows == sorted(dict(trace.rows).items())
    assert trace.end > trace.rows[-1][0]


@pytest.mark.parametrize("time", ["2026-03-14 13.15", "2026-03-14 13h15", "x026-03-14 13:15"])
@pytest.mark.parametrize("line", [2, 3, 4])
def test_a_mistyped_time_is_an_error_in_the_first_and_last_rows_too(time, line):
    lines = PLAIN.splitlines()
    lines.insert(line - 1, f"{time},900")
    assert refusal("\n".join([*lines, "Total,2141.5"])).startswith(f"{line}: {time!r}")


@pytest.mark.parametrize("footer", ["Total,9", ",9", "p95,9", "Sum 2026,9", "2 rows,9"])
def test_a_total_at_the_foot_is_no_mistyped_time(footer):
    assert read(PLAIN + footer).rows == ROWS
