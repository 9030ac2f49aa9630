"""A commit stores one decision atomically, in one message: its input and its events."""

from hashlib import sha256

import msgspec

from tidelog.shared.model.base import Instant, Value
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Answer
from tidelog.shared.model.log.host_reports import Reports
from tidelog.shared.model.log.inputs import (
    Commands,
    FaultReport,
    HeartbeatReport,
    Reconcile,
    SetAside,
    Signals,
    TakeOver,
    WebhookReport,
)
from tidelog.shared.model.log.problem_report import ProblemReport
from tidelog.shared.version import VERSION

FORMAT = 1

LOST = "acknowledged commits are gone from the end of the log"
"""How the record begins that reports such a loss."""
UPGRADE = "Upgrade Tidelog"

_RuntimeInputs = TakeOver | FaultReport | SetAside
AnyInput = (
    _RuntimeInputs
    | Reconcile
    | HeartbeatReport
    | WebhookReport
    | ProblemReport
    | Signals
    | Commands
    | Reports
)


class Commit(Value):
    id: str
    code: str
    """The version of Tidelog that decided it."""
    writer: str
    previous: int
    """The position of this writer's commit before it, or 0."""
    seen: int
    """The position of the world that it was decided on."""
    now: Instant
    input: AnyInput
    events: tuple[AnyEvent, ...]
    answer: Answer | None = None


class _Envelope(Value):
    """The outer layer of a record, which is the same in every format version."""

    format: int
    checksum: str
    commit: msgspec.Raw


class Entry(Value):
    """A commit, as read from the log."""

    position: int
    commit: Commit
    checksum: str
    body: bytes

    def follows(self, previous_checksum: str) -> bool:
        return self.checksum == _checksum(previous_checksum, self.body)


class Damaged(Exception):
    """The log cannot be trusted past this point. A commit is never skipped automatically."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(f"the log cannot be read at position {position}: {problem}")
        self.position = position
        self.problem = problem


_decode_envelope = codec.decoder(_Envelope)
_decode_commit = codec.decoder(Commit)


def seal(commit: Commit, previous_checksum: str) -> bytes:
    """Encode a commit, with a checksum that chains it to the writer's previous one."""
    body = codec.encode(commit)
    return codec.encode(_Envelope(FORMAT, _checksum(previous_checksum, body), msgspec.Raw(body)))


def unseal(position: int, data: bytes) -> Entry:
    """Decode a record of the log. The fold verifies its checksum."""
    if data.startswith(LOST.encode()):
        raise Damaged(position, data[:200].decode(errors="replace"))
    try:
        envelope = _decode_envelope(data)
        if envelope.format > FORMAT:
            raise Damaged(
                position,
                f"it is in format {envelope.format}, and Tidelog {VERSION} reads up to "
                f"format {FORMAT}. {UPGRADE}",
            )
        body = bytes(envelope.commit)
        return Entry(position, _decode_commit(body), envelope.checksum, body)
    except codec.UNREADABLE as error:
        raise Damaged(position, f"it is not a commit ({error})") from error


def _checksum(previous: str, body: bytes) -> str:
    # SHA-256 is the fastest cryptographic hash here, as most processors accelerate it.
    return sha256(previous.encode() + body).hexdigest()[:32]
