"""Shared by `backup` and `restore`, which talk to NATS and not to the API."""

import os
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from tidelog.cli.terminal import Failure
from tidelog.local.home.folder import Home, NoHome
from tidelog.shared.model.common.formatting import count

T = TypeVar("T")


def named_nats() -> str | None:
    """These two verbs go past the API, so they must not be mistaken for another Tidelog's."""
    nats_url, api_url = (os.environ.get(f"TIDELOG_{name}_URL") for name in ("NATS", "API"))
    if nats_url or not api_url:
        return nats_url or None
    with suppress(NoHome):
        if Home.open().api_url == api_url.rstrip("/"):
            return None
    raise Failure(
        "TIDELOG_API_URL names another Tidelog, and the API gives out no Secret. "
        "Run this where that Tidelog is, or unset the variable."
    )


def on_nats(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    from nats.js.errors import APIError

    from tidelog.local.home.logs import log_only_errors
    from tidelog.shared.backend.connection import ConnectionEnded
    from tidelog.shared.backend.interface import Unavailable

    log_only_errors()
    try:
        return asyncio.run(work)
    except (Unavailable, ConnectionEnded) as error:
        raise Failure(f"{error}.") from None
    except APIError as error:
        raise Failure(f"NATS refuses: {error.description}.") from None


def in_words(counts: dict[str, int]) -> str:
    return (
        f"{count(counts['commits'], 'commit')}, {count(counts['secrets'], 'Secret')} and "
        f"{count(counts['metricRecords'], 'record')} of metric history"
    )
