"""The what-if worker process. Its input file is stdin, and its replies are JSON lines."""

import logging
import os
import signal
import sys
from mmap import ACCESS_READ, mmap

from tidelog.services.replay.simulation.input_file import InputFile, Reply
from tidelog.services.replay.simulation.simulator import CannotSimulate
from tidelog.services.replay.simulation.what_if import what_if
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Remark
from tidelog.shared.model.log.commit import Damaged
from tidelog.shared.runtime.logs import configure_logging

_NICENESS = 10


def _write_reply(reply: Reply) -> None:
    sys.stdout.buffer.write(codec.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    os.nice(_NICENESS)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Exit when the parent has gone.
    configure_logging("json", logging.ERROR)
    # The runs are forks. They would share a file's position, but each has its own in a map.
    input_file = InputFile(mmap(sys.stdin.fileno(), 0, access=ACCESS_READ))
    try:
        _write_reply(Reply(result=what_if(input_file, lambda done: _write_reply(Reply(done)))))
    except CannotSimulate as refusal:
        _write_reply(Reply(errors=refusal.errors))
    except Damaged as damage:
        _write_reply(Reply(errors=[Remark(f"{damage}.")]))


if __name__ == "__main__":
    main()
