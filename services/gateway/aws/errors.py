"""Errors with AWS's codes. Clients use the code to pick an exception and to decide on a retry."""

from http import HTTPStatus


class AwsError(Exception):
    def __init__(
        self, code: str, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status = status

    @property
    def fault(self) -> str:
        return "Receiver" if self.status >= HTTPStatus.INTERNAL_SERVER_ERROR else "Sender"


class ValidationError(AwsError):
    """Auto Scaling also returns this for a resource that is not found."""

    def __init__(self, message: str) -> None:
        super().__init__("ValidationError", message)


class InvalidParameterValue(AwsError):
    """CloudWatch's equivalent of ValidationError, for metrics."""

    def __init__(self, message: str) -> None:
        super().__init__("InvalidParameterValue", message)
