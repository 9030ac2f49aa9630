"""Streaming the event log."""

from collections.abc import Iterator

from tidelog.cli.client import Client, Json, Query


def read_log(client: Client, query: Query, after: int = 0) -> Iterator[Json]:
    """Each event once, across breaks. One may come in the middle of a commit."""
    last = (after + 1, -1)

    def rest() -> Query:
        return {**query, "after": last[0] - 1}

    for event in client.stream("log", rest, endless=bool(query["follow"])):
        if (place := (event["position"], event["index"])) > last:
            last = place
            yield event
