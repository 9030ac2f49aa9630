"""Diagnostic logging to standard error. This is not the event log."""

import logging
import sys
from contextlib import suppress
from typing import Literal

import structlog
from structlog.typing import Processor


class _Logger(structlog.WriteLogger):
    """Drops a line that cannot be written, so a full disk or a closed pipe stops no service."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = exception = critical = msg


def configure_logging(style: Literal["json", "text"], level: int = logging.INFO) -> None:
    """JSON for containers and collectors, text for people."""
    renderers: list[Processor]
    if style == "json":
        renderers = [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    else:
        # Tracebacks stay plain: the rich ones print local variables, which may be secrets.
        console = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
        renderers = [console]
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
