"""Supervises one container's process, like a containerd shim, and survives agent restarts.

One wrapper runs for each process, so it imports little, and only from the standard library.
The agent takes the attempt's lock and passes it down. The attempt's directory shows its state:

    lock held                 it is starting or running, and the wrapper's pid is still valid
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
MARK_BYTES = 16
KILL_SIGNAL = signal.SIGUSR1
_PR_SET_CHILD_SUBREAPER = 36
_LINUX_CAPABILITY_VERSION_3 = 0x20080522
_CAP_NET_BIND_SERVICE = 1 << 10
_KILL_TIMEOUT_SECONDS = 5


def segments(folder: str) -> list[int]:
    """The offsets of a log's files. There are at most two, each named `log.OFFSET`."""
    return sorted(int(name[4:]) for name in os.listdir(folder) if name.startswith("log."))


def append_log(folder: str, writes: list[tuple[int, bytes]]) -> None:
    """Each write comes with its time, in nanoseconds.

    That goes first, into `times.OFFSET`, as a mark: the write's offset and time, 8 bytes each.
    """
    starts = segments(folder) or [0]
    with (
        open(f"{folder}/log.{starts[-1]}", "ab") as segment,
        open(f"{folder}/times.{starts[-1]}", "ab") as marks,
    ):
        if torn := marks.tell() % MARK_BYTES:  # By a full disk.
            marks.truncate(marks.tell() - torn)
        offset = starts[-1] + segment.tell()
        for when, data in writes:
            marks.write(offset.to_bytes(8, sys.byteorder) + when.to_bytes(8, sys.byteorder))
            offset += len(data)
        marks.flush()
        segment.writelines(data for _, data in writes)
        size = max(segment.tell(), marks.tell())
    if size >= SEGMENT_BYTES and offset > starts[-1]:
        open(f"{folder}/log.{offset}", "ab").close()
        for start in starts[:-1]:
            os.unlink(f"{folder}/log.{start}")
            if os.path.exists(f"{folder}/times.{start}"):
                os.unlink(f"{folder}/times.{start}")


def drop_port_privilege() -> None:
    """The systemd unit lets Tidelog bind low ports. A pod's programs may not."""
    if sys.platform == "linux":
        import ctypes

        libc, header = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(_LINUX_CAPABILITY_VERSION_3, 0)
        sets = (ctypes.c_uint32 * 6)()  # Effective, permitted and inheritable, in two halves.
        if libc.capget(header, sets) == 0 and sets[2] & _CAP_NET_BIND_SERVICE:
            # The kernel then takes it out of the ambient set too.
            sets[2] &= ~_CAP_NET_BIND_SERVICE
            libc.capset(header, sets)


def _write_status(name: str, *fields: object) -> None:
    with open("draft", "w") as draft:
        draft.write(" ".join(map(str, fields)))
    os.rename("draft", name)


def _exec_child(command: list[str], env: dict[str, str], folder: str, output: int) -> None:
    """Runs in the forked child, which holds the lock until exec and records its pid first."""
    os.setpgid(0, 0)
    _write_status("starting", time.time(), os.getpid(), os.getppid())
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
    """Returns the child's pid and output pipe. If it cannot start, writes `failed` and exits."""
    (output, output_end), (failure, failure_end) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            _exec_child(command, env, folder, output_end)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it is not a valid command"
            os.write(failure_end, reason.encode())
        finally:
            os._exit(127)
    os.close(output_end)
    os.close(failure_end)
    if problem := os.read(failure, 1000):
        os.waitpid(pid, 0)
        _write_status("failed", problem.decode())
        sys.exit()
    os.rename("starting", "started")
    return pid, output


def _orphans() -> list[int]:
    """On Linux, descendants that lose their parent become this process's children."""
    if sys.platform != "linux":
        return []
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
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
    """The container's process and all its descendants."""

    def __init__(self, pid: int) -> None:
        self.code: int | None = None
        self._pid = pid
        self._terminating = False
        self._forwarded = False
        self._killing_since: float | None = None

    def handle(self, signals: bytes) -> None:
        if signal.SIGTERM in signals and self.code is None:
            self._terminating = True
            _send(self._pid, signal.SIGTERM)
        if KILL_SIGNAL in signals:
            self._kill()

    def is_gone(self) -> bool:
        has_children = self._reap()
        if self.code is None:
            return False
        if not has_children and not _send(-self._pid, 0):
            return True
        if self._killing_since is not None or not self._terminating:
            return self._kill() > _KILL_TIMEOUT_SECONDS
        if not self._forwarded:
            # A shell exits on SIGTERM without forwarding it. Give its children the grace period
            # too.
            self._forwarded = True
            _send(-self._pid, signal.SIGTERM)
            for orphan in _orphans():
                if os.getpgid(orphan) != self._pid:
                    _send(orphan, signal.SIGTERM)
        return False

    def _kill(self) -> float:
        """Send SIGKILL. Returns the seconds since it was first sent."""
        self._killing_since = self._killing_since or time.monotonic()
        survivors = [self._pid] if self.code is None else _orphans()
        for pid in (-self._pid, *survivors):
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
    try:  # noqa: SIM105 - to avoid importing contextlib
        append_log(".", [(time.time_ns(), data)] if data else [])
    except OSError:
        pass  # A full disk loses lines, and does not stop the process.
    return bool(data)


def _watch(tree: _Tree, signals: int, output: int) -> None:
    sources = [signals, output]
    while not tree.is_gone():
        readable = select.select(sources, [], [], None if tree.code is None else 0.02)[0]
        if signals in readable:
            tree.handle(os.read(signals, 100))
        if output in readable and not _copy(output):
            sources.remove(output)
    for _ in range(16):  # Drain the pipe, with a limit: an escaped process may never stop.
        if not select.select([output], [], [], 0)[0] or not _copy(output):
            break
    _write_status("exit", time.time(), tree.code)


def main() -> None:
    """Read the command from stdin, as it may contain secrets. Close stderr once it has started."""
    os.chdir(sys.argv[1])
    os.set_inheritable(int(sys.argv[2]), False)  # noqa: FBT003
    command, env, folder = marshal.loads(sys.stdin.buffer.read())
    if os.fork():
        os._exit(0)  # Daemonize, so that the wrapper is not the agent's child.
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    drop_port_privilege()
    signals, signals_end = os.pipe()
    os.set_blocking(signals_end, False)
    signal.set_wakeup_fd(signals_end)
    for number in (signal.SIGTERM, KILL_SIGNAL, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    pid, output = _spawn(command, env, folder)
    devnull = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(devnull, stream)
    _watch(_Tree(pid), signals, output)
    os._exit(0)


if __name__ == "__main__":
    main()
