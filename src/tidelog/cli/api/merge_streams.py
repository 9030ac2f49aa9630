"""Merges blocking streams, by reading each in a daemon thread."""

import queue
import threading
from collections.abc import Iterator

from tidelog.cli.terminal import Failure

MAX_STREAMS = 200

Stream = Iterator[bytes]


def merged(streams: Iterator[Stream]) -> Iterator[bytes | Failure]:
    """Yield chunks as they arrive. New streams may appear; a failed one does not stop the rest."""
    arrivals: queue.Queue[bytes | Stream | Failure | None] = queue.Queue(maxsize=64)

    def pump(items: Iterator[bytes | Stream]) -> None:
        try:
            for item in items:
                arrivals.put(item)
        except Failure as failure:
            arrivals.put(failure)
        finally:
            arrivals.put(None)

    threading.Thread(target=pump, args=(streams,), daemon=True).start()
    running = 1
    while running:
        item = arrivals.get()
        if item is None:
            running -= 1
        elif isinstance(item, bytes | Failure):
            yield item
        elif running > MAX_STREAMS:
            raise Failure(
                f"at most {MAX_STREAMS} containers can be followed. Select fewer with -l."
            )
        else:
            running += 1
            threading.Thread(target=pump, args=(item,), daemon=True).start()
