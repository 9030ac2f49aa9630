"""A commit is one decision, whole, in one message: what went in, and the events that came out."""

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
    Look,
    RollCall,
    SetAside,
    Signals,
    TakeOver,
    WebhookReport,
)
from tidelog.shared.version import VERSION

FORMAT = 1

UPGRADE = "Upgrade Tidelog"

_Upkeep = TakeOver | FaultReport | SetAside
AnyInput = _Upkeep | Look | RollCall | WebhookReport | Signals | Commands | Reports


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
    """The part that every format will share."""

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
    """The log cannot be trusted past this point. Nothing skips a commit by itself."""

    def __init__(self, position: int, problem: str) -> None:
        super().__init__(f"the log cannot be read at position {position}: {problem}")
        self.position = position
        self.problem = problem


_decode_envelope = codec.decoder(_Envelope)
_decode_commit = codec.decoder(Commit)


def seal(commit: Commit, previous_checksum: str) -> bytes:
    body = codec.encode(commit)
    return codec.encode(_Envelope(FORMAT, _checksum(previous_checksum, body), msgspec.Raw(body)))


def unseal(position: int, data: bytes) -> Entry:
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
    # Most processors have instructions for this hash, which makes it the quickest sound one.
    return sha256(previous.encode() + body).hexdigest()[:32]
