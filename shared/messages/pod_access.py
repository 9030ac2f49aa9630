"""How the gateway reads a pod's logs and usage, and runs a command in it: by asking its agent.

Each exchange is one bounded request and reply, so a slow reader holds up nothing.
"""

from tidelog.shared.model.base import Instant, Seconds, Uid, Value

MAX_CHUNK_BYTES = 256 * 1024


def subject(host: str) -> str:
    return f"tidelog.pods.{host}"


class _Message(Value, tag=True, tag_field="type"):
    pass


class ReadLogs(_Message):
    """Answered by Logs. It works for a while after the pod is gone."""

    pod: Uid
    container: str
    previous: bool = False
    """Read the log from before the latest restart, as `kubectl logs --previous` does.
    """
    tail: int | None = None
    """With no cursor, start this many lines from the end."""
    cursor: str = ""
    wait: Seconds = 0
    """How long to wait for more, if there is nothing new."""
    since: Instant | None = None
    """With no cursor, leave out the lines from before this."""
    timestamps: bool = False

    @property
    def needs_times(self) -> bool:
        return self.timestamps or self.since is not None


class Logs(_Message):
    data: bytes
    cursor: str
    more: bool = False
    """More output can be read immediately."""
    ended: bool = False
    """The log is complete: no more output will come."""
    timed: bool = False
    """Confirms `since` and `timestamps`, which an agent of 0.1.0 ignores."""


class ReadUsage(_Message):
    """Answered by HostUsage."""


class Used(Value):
    cores: float
    memory_bytes: int


class HostUsage(_Message):
    used: Used
    capacity: Used
    pods: dict[Uid, dict[str, Used]]
    """By pod, and then by container."""


class StartExec(_Message):
    """Answered by ExecStarted. A session that nobody reads from for a while is killed."""

    pod: Uid
    container: str
    command: tuple[str, ...]
    stdin: bool = False
    tty: tuple[int, int] | None = None
    """Columns and rows."""


class ExecStarted(_Message):
    session: str


class WriteExec(_Message):
    """Answered by an empty ExecOutput."""

    session: str
    stdin: bytes = b""
    close_stdin: bool = False
    resize: tuple[int, int] | None = None
    kill: bool = False


class ReadExec(_Message):
    """Answered by ExecOutput."""

    session: str
    wait: Seconds = 0


class ExecOutput(_Message):
    stdout: bytes = b""
    stderr: bytes = b""
    exit_code: int | None = None
    """Set only in the final reply."""


class Declined(_Message):
    reason: str


Request = ReadLogs | ReadUsage | StartExec | WriteExec | ReadExec
Reply = Logs | HostUsage | ExecStarted | ExecOutput | Declined
