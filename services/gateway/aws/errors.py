"""Failures, by AWS's codes. Clients pick an exception, and whether to retry, by these."""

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


class Invalid(AwsError):
    """Auto Scaling says this of a name that it does not know, too."""

    def __init__(self, message: str) -> None:
        super().__init__("ValidationError", message)


class BadValue(AwsError):
    """What CloudWatch says instead, of metrics."""

    def __init__(self, message: str) -> None:
        super().__init__("InvalidParameterValue", message)
