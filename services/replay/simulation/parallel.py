"""Runs simulations side by side, each in a process of its own."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from tidelog.services.replay.simulation.simulator import CannotSimulate, Progress

T = TypeVar("T")

# A fork starts at once, with the trace or the recording already read.
_FORK = multiprocessing.get_context("fork")
_CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def on_all_cores(
    runs: Sequence[Callable[[Progress], T]], progress: Progress
) -> Generator[T | CannotSimulate, None, None]:
    """Each run's result or refusal, in order. Closing it ends the runs that are not finished."""
    done, waiting = [0.0] * len(runs), list(enumerate(runs))
    results: dict[int, T | CannotSimulate] = {}
    running: dict[Any, tuple[int, BaseProcess]] = {}
    try:
        for wanted in range(len(runs)):
            while wanted not in results:
                while waiting and len(running) < _CORES:
                    (index, run), (reader, writer) = waiting.pop(0), _FORK.Pipe(duplex=False)
                    process = _FORK.Process(target=_work, args=(run, writer, [reader, *running]))
                    process.start()
                    writer.close()
                    running[reader] = index, process
                for ready in wait(list(running)):
                    index = running[ready][0]
                    done[index], result = _receive(ready)
                    if result is not None:
                        results[index] = result
                        _end(ready, running.pop(ready)[1])
                progress(sum(done) / len(done))
            yield results.pop(wanted)
    finally:
        for each, (_, unfinished) in running.items():
            _end(each, unfinished)


def _work(run: Callable[[Progress], object], writer: Connection, readers: list[Connection]) -> None:
    # With the readers closed here, it ends at its next report if the parent has gone.
    for reader in readers:
        reader.close()
    for number in (signal.SIGPIPE, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    try:
        writer.send((1, run(lambda done: writer.send((done, None)))))
    except CannotSimulate as refusal:
        writer.send((1, refusal))


def _receive(reader: Any) -> tuple[float, Any]:
    with suppress(EOFError, OSError):
        message: tuple[float, Any] = reader.recv()
        return message
    return 1, CannotSimulate("a simulation ended with no result. It may have run out of memory.")


def _end(reader: Any, process: BaseProcess) -> None:
    process.kill()
    process.join()
    reader.close()
