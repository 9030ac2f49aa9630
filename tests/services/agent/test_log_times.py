# ruff: noqa: SLF001 - reading by hand needs no agent
import os
import random

from tidelog.services.agent import logs
from tidelog.services.agent.log_times import with_timestamps
from tidelog.services.agent.process import wrapper
from tidelog.shared.messages.pod_access import ReadLogs


def write(folder, second, data):
    wrapper.append_log(str(folder), [(second * 10**9, data)])


def stamp(second):
    return f"1970-01-01T00:{second // 60:02}:{second % 60:02}.000000000Z ".encode()


def read(folder, since=None, size=1000):
    offset, found = logs._first_offset(folder, ReadLogs("", "", since=since)), b""
    while True:
        data, offset = logs._read(folder, offset, size)
        if not data:
            return found
        start = offset - len(data)
        found += with_timestamps(folder, data, start, mid_line=logs._is_mid_line(folder, start))


def test_a_line_has_the_time_of_its_first_byte(tmp_path):
    write(tmp_path, 1, b"a\nb")
    write(tmp_path, 2, b"c\n\nd")
    assert read(tmp_path) == b"%sa\n%sbc\n%s\n%sd" % (stamp(1), stamp(1), stamp(2), stamp(2))
    assert read(tmp_path, since=2) == b"%s\n%sd" % (stamp(2), stamp(2))


def test_a_log_without_times_has_the_next_time_that_is_known(tmp_path):
    (tmp_path / "log.0").write_bytes(b"old\n")
    os.utime(tmp_path / "log.0", (5, 5))
    assert read(tmp_path) == read(tmp_path, since=5) == stamp(5) + b"old\n"
    assert read(tmp_path, since=6) == b""
    write(tmp_path, 9, b"new\n")
    assert read(tmp_path) == stamp(9) + b"old\n" + stamp(9) + b"new\n"


def test_a_torn_mark_spoils_no_later_one(tmp_path):
    write(tmp_path, 1, b"a\n")
    with (tmp_path / "times.0").open("ab") as marks:
        marks.write(b"torn")
    write(tmp_path, 2, b"b\n")
    assert read(tmp_path) == stamp(1) + b"a\n" + stamp(2) + b"b\n"


def test_times_are_bounded_and_stay_right_as_the_log_rotates(tmp_path, monkeypatch):
    monkeypatch.setattr(wrapper, "SEGMENT_BYTES", 100)
    chance, expected = random.Random(1), b""
    for second in range(150):
        line = b"x" * chance.choice((0, 1, 40)) + b"\n"
        write(tmp_path, second, line)
        expected += stamp(second) + line
        found = read(tmp_path, size=chance.randint(5, 90))
        assert found.endswith(stamp(second) + line)
        assert expected.endswith(found)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 4 * (100 + 41)
