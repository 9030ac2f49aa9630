"""Reading many blocking streams at once, each in a thread that does not outlive the command."""

import queue
import threading
from collections.abc import Iterator

from tidelog.cli.terminal import Failure

MOST_STREAMS = 200

Stream = Iterator[bytes]


def merged(streams: Iterator[Stream]) -> Iterator[bytes | Failure]:
    """What they all give, as it comes. More streams may come too, and one that fails ends alone."""
    news: queue.Queue[bytes | Stream | Failure | None] = queue.Queue(maxsize=64)

    def pump(items: Iterator[bytes | Stream]) -> None:
        try:
            for item in items:
                news.put(item)
        except Failure as failure:
            news.put(failure)
        finally:
            news.put(None)

    threading.Thread(target=pump, args=(streams,), daemon=True).start()
    running = 1
    while running:
        item = news.get()
        if item is None:
            running -= 1
        elif isinstance(item, bytes | Failure):
            yield item
        elif running > MOST_STREAMS:
            raise Failure(f"at most {MOST_STREAMS} can be followed at once. Narrow it with -l.")
        else:
            running += 1
            threading.Thread(target=pump, args=(item,), daemon=True).start()
