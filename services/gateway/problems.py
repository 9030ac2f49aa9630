"""Every way in which a request fails."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from tidelog.shared.backend.interface import Unavailable


class Problem(Exception):
    """Each error says where, what, and what to do."""

    def __init__(self, status: HTTPStatus, *errors: str, warnings: Sequence[str] = ()) -> None:
        super().__init__("\n".join(errors))
        self.status = status
        self.errors = errors
        self.warnings = warnings

    def as_json(self) -> dict[str, Any]:
        """RFC 9457's problem details."""
        return {
            "title": self.status.phrase,
            "status": self.status.value,
            "detail": str(self),
            "errors": self.errors,
            "warnings": self.warnings,
        }


class BadRequest(Problem):
    def __init__(self, error: str) -> None:
        super().__init__(HTTPStatus.BAD_REQUEST, error)


class NotFound(Problem):
    def __init__(self, error: str) -> None:
        super().__init__(HTTPStatus.NOT_FOUND, error)


def as_problem(error: Problem | Unavailable) -> Problem:
    if isinstance(error, Problem):
        return error
    return Problem(HTTPStatus.SERVICE_UNAVAILABLE, f"{error}.")
