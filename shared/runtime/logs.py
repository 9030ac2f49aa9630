"""A service's own diagnostics, which have nothing to do with the event log."""

import logging
import sys
from contextlib import suppress
from typing import Literal

import structlog
from structlog.typing import Processor


class _Logger(structlog.WriteLogger):
    """A line that a full disk or a closed pipe will not take is no reason to stop."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = exception = critical = msg


def configure_logging(style: Literal["json", "text"], level: int = logging.INFO) -> None:
    """JSON for containers and collectors, text for people."""
    renderers: list[Processor] = (
        [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
        if style == "json"
        # Tracebacks stay plain: the rich ones print local variables, which may be secrets.
        else [
            structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
            )
        ]
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *renderers,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Logger(sys.stderr),
    )
