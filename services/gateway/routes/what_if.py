"""Trying changed files on recorded history.

The body is manifests, as for an apply. The answer is a `Comparison`.
"""

from tidelog.services.gateway.views.selection import Query


class WhatIfQuery(Query, frozen=True, kw_only=True):
    namespace: str | None = None
    since: str = ""
    """By default, 24 hours before the end."""
    until: str = ""
    progress: bool = False
    """Answer in JSON lines: any number of `{"progress": 0.4}`, then `{"result": ...}`."""
