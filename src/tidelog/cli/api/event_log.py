"""Streaming the event log."""

from collections.abc import Iterator

from tidelog.cli.client import Client, Json, Query


def read_log(client: Client, query: Query, after: int = 0) -> Iterator[Json]:
    """Yield each event exactly once, even if the stream reconnects in the middle of a commit."""
    last = (after + 1, -1)

    def resume_query() -> Query:
        return {**query, "after": last[0] - 1}

    for event in client.stream("log", resume_query, retry_forever=bool(query["follow"])):
        if (event_id := (event["position"], event["index"])) > last:
            last = event_id
            yield event
