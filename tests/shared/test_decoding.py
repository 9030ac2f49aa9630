import subprocess
import sys

import pytest

from tidelog.cli.env_file import read_env_file
from tidelog.cli.terminal import Failure
from tidelog.shared.decoding import NotUnicode, decode_csv, decode_unicode

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.mark.parametrize("encoding", [*UNICODE, "utf-32"])
@pytest.mark.parametrize("value", ["é", "café", "x§$%&/()=?!+*~é", "日本語", "Ã©", "+AGE-"])
def test_a_short_secret_is_read_exactly(encoding, value):
    assert read_env_file("f", f"A={value}\n".encode(encoding)) == ({"A": value}, [])


@pytest.mark.parametrize("text", ["A=é", "A=é\n", "PASSWORD=cafés\n"])
def test_a_secret_in_a_legacy_encoding_is_refused_and_never_guessed(text):
    with pytest.raises(Failure, match="f:1: this is not UTF-8"):
        read_env_file("f", text.encode("cp1252"))


def test_bad_bytes_are_reported_with_their_line():
    with pytest.raises(NotUnicode) as caught:
        decode_unicode(b"\xef\xbb\xbfa\nb\n\xe9\n")
    assert caught.value.line == 3


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "t;é\n",
        "t;€\n0;1\n",
        "time;°C\n0;1\xa0622\n",
        "Zeit;Größe\n0;1\u2019000\n\x1a",
        "0,1\n",
        "t;€\n0;6340\n60;5351\n\0\0",
    ],
)
def test_a_short_csv_is_read_exactly(encoding, text):
    assert decode_csv(text.encode(encoding)) == text


def test_a_title_in_another_code_page_does_not_stop_the_numbers_being_read():
    assert decode_csv("時間;値、\n0;1\n".encode("shift_jis")).endswith("\n0;1\n")


def test_the_detector_is_not_imported_until_a_csv_is_read():
    code = "import sys, tidelog.shared.decoding; print('charset_normalizer' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
