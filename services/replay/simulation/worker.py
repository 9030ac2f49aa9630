"""Answers one what-if. Standard input is the spool, and standard output gets a line a reply."""

import logging
import os
import signal
import sys

from tidelog.services.replay.simulation.simulator import CannotSimulate
from tidelog.services.replay.simulation.spool import Reply, Spool
from tidelog.services.replay.simulation.what_if import what_if
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Remark
from tidelog.shared.model.log.commit import Damaged
from tidelog.shared.runtime.logs import configure_logging

_NICENESS = 10


def _tell(reply: Reply) -> None:
    sys.stdout.buffer.write(codec.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    os.nice(_NICENESS)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # It ends with whoever asked.
    configure_logging("json", logging.ERROR)
    try:
        _tell(Reply(result=what_if(Spool(sys.stdin.buffer), lambda done: _tell(Reply(done)))))
    except CannotSimulate as refusal:
        _tell(Reply(errors=refusal.errors))
    except Damaged as damage:
        _tell(Reply(errors=[Remark(f"{damage}.")]))


if __name__ == "__main__":
    main()
