"""Shared by `backup` and `restore`, which talk to NATS and not to the API."""

import os
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from tidelog.cli.terminal import Failure
from tidelog.local.home.folder import Home, NoHome
from tidelog.shared.model.common.formatting import count

T = TypeVar("T")


def nats_url_from_env() -> str | None:
    """Refuse if TIDELOG_API_URL points elsewhere, as this would act on the wrong Tidelog."""
    nats_url, api_url = (os.environ.get(f"TIDELOG_{name}_URL") for name in ("NATS", "API"))
    if nats_url or not api_url:
        return nats_url or None
    with suppress(NoHome):
        if Home.open().api_url == api_url.rstrip("/"):
            return None
    raise Failure(
        "TIDELOG_API_URL names another Tidelog, and this command cannot work through the API. "
        "Run it on that Tidelog's machine, or unset the variable."
    )


def run_against_nats(work: Coroutine[Any, Any, T]) -> T:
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
        raise Failure(f"NATS returned an error: {error.description}.") from None


def describe_counts(counts: dict[str, int]) -> str:
    return (
        f"{count(counts['commits'], 'commit')}, {count(counts['secrets'], 'Secret')} and "
        f"{count(counts['metricRecords'], 'record')} of metric history"
    )
