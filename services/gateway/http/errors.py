"""Every way in which a request fails."""

from collections.abc import Sequence
from http import HTTPStatus

from tidelog.services.gateway.api_types import ProblemDetails
from tidelog.services.replay.past import NotYet
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.model.log.commit import Damaged

PROBLEM = "application/problem+json"


class Problem(Exception):
    """Each error says where, what, and what to do."""

    def __init__(self, status: HTTPStatus, *errors: str, warnings: Sequence[str] = ()) -> None:
        super().__init__("\n".join(errors))
        self.status = status
        self.errors = errors
        self.warnings = warnings

    def as_json(self) -> ProblemDetails:
        return {
            "title": self.status.phrase,
            "status": self.status.value,
            "detail": str(self),
            "errors": list(self.errors),
            "warnings": list(self.warnings),
        }


class BadRequest(Problem):
    def __init__(self, error: str) -> None:
        super().__init__(HTTPStatus.BAD_REQUEST, error)


class NotFound(Problem):
    def __init__(self, error: str) -> None:
        super().__init__(HTTPStatus.NOT_FOUND, error)


_STATUSES: dict[type[Exception], HTTPStatus] = {
    Unavailable: HTTPStatus.SERVICE_UNAVAILABLE,
    NotYet: HTTPStatus.BAD_REQUEST,
    Damaged: HTTPStatus.INTERNAL_SERVER_ERROR,
}
EXPECTED: tuple[type[Exception], ...] = (Problem, *_STATUSES)
"""The errors that say what is wrong in words for users."""


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return Problem(status, f"{error}.")
