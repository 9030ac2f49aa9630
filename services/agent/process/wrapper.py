"""Runs one process for as long as it lives, whatever becomes of the agent.

There is one of these for each process, so it imports little, and only from the standard library.
The agent takes the run's lock and hands it down. So at every moment the run's folder tells all:

    lock held                 it is starting or running, and the wrapper's pid is not a stranger's
    no `starting`/`started`   the command was never run
    `exit`                    it has ended, with everything that it started
    none of these             the wrapper was killed, or the host went down
"""

import marshal
import os
import select
import signal
import sys
import time

SEGMENT_BYTES = 2 * 2**20
KILL_ORDER = signal.SIGUSR1
_PR_SET_CHILD_SUBREAPER = 36
_KILL_PATIENCE_SECONDS = 5


def segments(folder: str) -> list[int]:
    """A log is at most two files, each named after the offset at which it begins."""
    return sorted(int(name[4:]) for name in os.listdir(folder) if name.startswith("log."))


def append_log(folder: str, data: bytes) -> None:
    starts = segments(folder) or [0]
    with open(f"{folder}/log.{starts[-1]}", "ab") as segment:
        segment.write(data)
        size = segment.tell()
    if size >= SEGMENT_BYTES:
        open(f"{folder}/log.{starts[-1] + size}", "ab").close()
        for start in starts[:-1]:
            os.unlink(f"{folder}/log.{start}")


def _note(name: str, *facts: object) -> None:
    with open("draft", "w") as draft:
        draft.write(" ".join(map(str, facts)))
    os.rename("draft", name)


def _become(command: list[str], env: dict[str, str], folder: str, output: int) -> None:
    """In the child. It holds the lock until the exec, so it is on record before it can run."""
    os.setpgid(0, 0)
    _note("starting", time.time(), os.getpid(), os.getppid())
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(folder)
    os.execvpe(command[0], command, env)


def _spawn(command: list[str], env: dict[str, str], folder: str) -> tuple[int, int]:
    """The child's pid and its output. If it cannot start, note why and leave."""
    (output, output_end), (failure, failure_end) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            _become(command, env, folder, output_end)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it is not a valid command"
            os.write(failure_end, reason.encode())
        finally:
            os._exit(127)
    os.close(output_end)
    os.close(failure_end)
    if problem := os.read(failure, 1000):
        os.waitpid(pid, 0)
        _note("failed", problem.decode())
        sys.exit()
    os.rename("starting", "started")
    return pid, output


def _orphans() -> list[int]:
    """On Linux, descendants that lose their parent become this process's children."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def _send(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


class _Tree:
    """The process, and all that it starts."""

    def __init__(self, pid: int) -> None:
        self.code: int | None = None
        self._pid = pid
        self._asked_to_end = False
        self._passed_on = False
        self._killing_since: float | None = None

    def obey(self, orders: bytes) -> None:
        if signal.SIGTERM in orders and self.code is None:
            self._asked_to_end = True
            _send(self._pid, signal.SIGTERM)
        if KILL_ORDER in orders:
            self._kill()

    def is_gone(self) -> bool:
        has_children = self._reap()
        if self.code is None:
            return False
        if not has_children and not _send(-self._pid, 0):
            return True
        if self._killing_since is not None or not self._asked_to_end:
            return self._kill() > _KILL_PATIENCE_SECONDS
        if not self._passed_on:
            # A shell dies of TERM without passing it on. What it started gets the grace period too.
            self._passed_on = True
            _send(-self._pid, signal.SIGTERM)
            for orphan in _orphans():
                if os.getpgid(orphan) != self._pid:
                    _send(orphan, signal.SIGTERM)
        return False

    def _kill(self) -> float:
        """Returns how long this has been going on."""
        self._killing_since = self._killing_since or time.monotonic()
        for pid in (-self._pid, *([self._pid] if self.code is None else _orphans())):
            _send(pid, signal.SIGKILL)
        return time.monotonic() - self._killing_since

    def _reap(self) -> bool:
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._pid:
                    self.code = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            return False
        return True


def _copy(output: int) -> bool:
    data = os.read(output, 2**16)
    try:
        append_log(".", data)
    except OSError:
        return bool(data)  # A full disk loses lines, and does not stop the process.
    return bool(data)


def _watch(tree: _Tree, orders: int, output: int) -> None:
    sources = [orders, output]
    while not tree.is_gone():
        readable = select.select(sources, [], [], None if tree.code is None else 0.02)[0]
        if orders in readable:
            tree.obey(os.read(orders, 100))
        if output in readable and not _copy(output):
            sources.remove(output)
    for _ in range(16):  # No pipe holds more, and a process that got away may write for ever.
        if not select.select([output], [], [], 0)[0] or not _copy(output):
            break
    _note("exit", time.time(), tree.code)


def main() -> None:
    """Takes its orders on standard input, as they hold secrets. Closes its output once started."""
    os.chdir(sys.argv[1])
    os.set_inheritable(int(sys.argv[2]), False)  # noqa: FBT003
    command, env, folder = marshal.loads(sys.stdin.buffer.read())
    if os.fork():
        os._exit(0)  # Now it is no child of the agent's.
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    orders, orders_end = os.pipe()
    os.set_blocking(orders_end, False)
    signal.set_wakeup_fd(orders_end)
    for number in (signal.SIGTERM, KILL_ORDER, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    pid, output = _spawn(command, env, folder)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)
    _watch(_Tree(pid), orders, output)
    os._exit(0)


if __name__ == "__main__":
    main()
