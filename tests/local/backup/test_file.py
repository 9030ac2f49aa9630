import io
import random

import pytest

from tidelog.local.backup import file_format
from tidelog.local.backup.file_format import BadBackup, Header, Message, Writer

HEADER = Header("0.1.0", 1e9, {"log": (1, 3)}, None)
MESSAGES = [Message("log", n, "subject", random.Random(n).randbytes(40)) for n in (1, 2, 3)]


def written():
    file = io.BytesIO()
    writer = Writer(file, HEADER)
    for message in MESSAGES:
        writer.write(message)
    writer.finish()
    return file.getvalue()


def read(data):
    header, messages = file_format.read(io.BytesIO(data))
    return header, list(messages)


def test_a_backup_that_is_cut_off_anywhere_is_refused():
    data = written()
    assert read(data) == (HEADER, MESSAGES)
    for length in range(len(data)):
        with pytest.raises(BadBackup):
            read(data[:length])


def test_no_flipped_bit_changes_what_is_restored():
    data = written()
    for bit in range(8 * len(data)):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        try:
            found = read(bytes(flipped))
        except BadBackup:
            continue
        assert found == (HEADER, MESSAGES)
