"""The API's errors, and the HTTP status of each."""

from collections.abc import Sequence
from http import HTTPStatus

from tidelog.services.gateway.api_types import ProblemDetails
from tidelog.services.replay.past import NotYet
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.model.log.commit import Damaged

ERROR_MEDIA_TYPE = "application/problem+json"


class ApiError(Exception):
    """An error response. Each message says where, what, and what to do."""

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


class BadRequest(ApiError):
    def __init__(self, error: str) -> None:
        super().__init__(HTTPStatus.BAD_REQUEST, error)


class Unauthorized(ApiError):
    def __init__(self, error: str) -> None:
        super().__init__(HTTPStatus.UNAUTHORIZED, error)


class Forbidden(ApiError):
    def __init__(self, error: str) -> None:
        super().__init__(HTTPStatus.FORBIDDEN, error)


class NotFound(ApiError):
    def __init__(self, error: str) -> None:
        super().__init__(HTTPStatus.NOT_FOUND, error)


_STATUSES: dict[type[Exception], HTTPStatus] = {
    Unavailable: HTTPStatus.SERVICE_UNAVAILABLE,
    NotYet: HTTPStatus.BAD_REQUEST,
    Damaged: HTTPStatus.INTERNAL_SERVER_ERROR,
}
EXPECTED_ERRORS: tuple[type[Exception], ...] = (ApiError, *_STATUSES)
"""Exceptions whose messages are written for users. Any other is a bug."""


def as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return ApiError(status, f"{error}.")
