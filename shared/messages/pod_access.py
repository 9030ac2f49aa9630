"""How the gateway reads a pod's logs and runs a command in it, by asking its host's agent.

Each exchange is one bounded request and reply, so a slow reader holds up nothing.
"""

from tidelog.shared.model.base import Seconds, Uid, Value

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


class Logs(_Message):
    data: bytes
    cursor: str
    more: bool = False
    """More output can be read immediately."""
    ended: bool = False
    """The log is complete: no more output will come."""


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


Request = ReadLogs | StartExec | WriteExec | ReadExec
Reply = Logs | ExecStarted | ExecOutput | Declined
