"""Starting child processes, and starting them again when they die or hang.

A supervisor has no threads and no event loop, so that it is safe to fork.
"""

import gc
import multiprocessing
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Self

import structlog

from tidelog.local.supervision.watchdog import HUNG, Probe, Watchdog
from tidelog.shared.config import GRACE_SECONDS

logger = structlog.get_logger(service="supervisor")

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_SIGNALS = (*STOP_SIGNALS, signal.SIGCHLD)
_BACKOFF_RESET_SECONDS = 10.0
_LONGEST_DELAY_SECONDS = 5.0
_TICK_SECONDS = 1.0

# Forked children share the imported code, which more than halves their memory. On macOS the
# system's own libraries do not survive a fork, so there each child is a new interpreter.
FORKS = sys.platform == "linux"


@dataclass
class Child:
    name: str
    main: Callable[[], object]
    """It must be picklable."""
    probe: Probe | None = None
    process: BaseProcess | None = None
    watchdog: Watchdog | None = None
    starts_at: float = 0
    crashes_in_a_row: int = 0
    restarts: int = 0
    last_exit: str = ""


def restart_delay(crashes_in_a_row: int) -> float:
    """No delay after the first crash, then exponential backoff."""
    if crashes_in_a_row <= 1:
        return 0
    return min(0.05 * 2.0 ** min(crashes_in_a_row - 1, 10), _LONGEST_DELAY_SECONDS)


class Supervisor:
    """Leaving its `with` block stops every child."""

    def __init__(self) -> None:
        self.children: list[Child] = []
        self._stopping = False
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()

    def __enter__(self) -> Self:
        self._wakeup_writer.setblocking(False)  # noqa: FBT003
        signal.set_wakeup_fd(self._wakeup_writer.fileno(), warn_on_full_buffer=False)
        for number in _SIGNALS:
            signal.signal(number, self._note_signal)
        return self

    def __exit__(self, *_: object) -> None:
        # The first child is the one that the others depend on.
        _stop(self.children[1:])
        _stop(self.children[:1])

    def start(self, name: str, main: Callable[[], object], probe: Probe | None = None) -> None:
        """With a probe, the child is also restarted if it hangs."""
        child = Child(name, main, probe)
        self.children.append(child)
        _start(child)

    def wait(self) -> bool:
        """Sleep for a second at most, then restart exited children. False after a stop signal."""
        delays = [c.starts_at - time.monotonic() for c in self.children if c.process is None]
        if select.select([self._wakeup_reader], [], [], max(0, min([_TICK_SECONDS, *delays])))[0]:
            self._wakeup_reader.recv(4096)
        if self._stopping:
            return False
        for child in self.children:
            if child.process and child.process.exitcode is not None:
                _reap(child, child.process)
            if child.process is None and child.starts_at <= time.monotonic():
                _start(child)
            if child.watchdog:
                child.watchdog.check()
        return True

    def _note_signal(self, number: int, _: object) -> None:
        self._stopping |= number in STOP_SIGNALS


def _start(child: Child) -> None:
    context = multiprocessing.get_context("fork") if FORKS else multiprocessing.get_context("spawn")
    process = context.Process(target=_child_main, args=(child.name, child.main), name=child.name)
    # Otherwise a child's first collection would write to, and so copy, every shared page.
    gc.freeze()
    # A signal must not reach the child while it still has the supervisor's handlers.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    try:
        process.start()
    except OSError as error:
        _schedule_restart(child, f"could not be started: {error}")
    else:
        child.process, child.starts_at = process, time.monotonic()
        if child.probe and process.pid:
            child.watchdog = Watchdog(process.pid, child.probe)
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)


def _child_main(name: str, main: Callable[[], object]) -> None:
    signal.set_wakeup_fd(-1)
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    with suppress(OSError):
        Path("/proc/self/comm").write_text(name)  # The name that `top` shows.
    main()


def _reap(child: Child, process: BaseProcess) -> None:
    code = process.exitcode or 0
    process.close()
    if time.monotonic() - child.starts_at > _BACKOFF_RESET_SECONDS:
        child.crashes_in_a_row = 0
    ending = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
    _schedule_restart(child, HUNG if child.watchdog and child.watchdog.killed else ending)
    child.watchdog = None


def _schedule_restart(child: Child, what_happened: str) -> None:
    child.crashes_in_a_row += 1
    child.restarts += 1
    delay = restart_delay(child.crashes_in_a_row)
    child.process, child.starts_at, child.last_exit = None, time.monotonic() + delay, what_happened
    logger.warning(f"{child.name} {what_happened}", restart_in_seconds=delay)  # noqa: G004


def _stop(children: Sequence[Child]) -> None:
    processes = [child.process for child in children if child.process]
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    while any(p.is_alive() for p in processes) and time.monotonic() < deadline:
        time.sleep(0.01)
    for process in processes:
        process.kill()
        process.join()
