"""The response to a command."""

from typing import Literal

from tidelog.shared.model.base import Ref, Value


class Remark(Value):
    """An error or a warning."""

    message: str
    document: int | None = None
    """In an apply, which document it is about."""
    field: str = ""
    """The field that it is about, as the manifest spells it: `spec.alarmActions[0].policy`."""


class Result(Value):
    resource: Ref
    verb: str
    """As kubectl would say it: created, configured, unchanged, deleted, scaled."""
    note: str = ""


class Answer(Value):
    results: tuple[Result, ...] = ()
    warnings: tuple[Remark, ...] = ()
    errors: tuple[Remark, ...] = ()
    """If there are any, nothing was changed."""
    failure: Literal["refused", "gone", "fault", "forbidden"] | None = None
    position: int = 0
    """A reader who has reached this position sees what the command did."""


class Refused(Exception):
    """Raised by a rule to reject a command."""

    def __init__(self, *errors: str | Remark, gone: bool = False) -> None:
        remarks = tuple(Remark(error) if isinstance(error, str) else error for error in errors)
        super().__init__("\n".join(remark.message for remark in remarks))
        self.answer = Answer(errors=remarks, failure="gone" if gone else "refused")
