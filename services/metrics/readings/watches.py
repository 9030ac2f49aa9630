"""Subscribing to series: how alarms, autoscalers and analyses get their samples.

A reader is a class with `async def run(self)`, built in service.py from the runtime and the one
`Watches`. It holds a watch for as long as it needs it, and reads the watch's window:

    watch = Watch.exactly("shop", "latency", {"app": "web"}, width=1, span=65, percentiles=True)
    with watches.watching(watch):             # or hold(watch), and later release(watch)
        window = await watches.loaded(watch)  # or window(watch), which is None until then
        await watches.caught_up()             # before each round of readings
        bucket = window.summary(end - 60, end)
        bucket.statistic("p99"), bucket.count  # None and 0, if there were no samples

`Watch.matching` takes a selector in place of dimensions. Then `window.each(since, until)` gives
each matching series separately, and `window.summary(since, until, {"pod": name})` just one.

A window is first filled with `span` seconds of history, and drops older buckets as time passes.
Take `end` from `Cadence.latest`, so that samples in flight count, and add a few seconds to `span`.
The dimensions of a built-in series go through `samples.with_namespace`. While a reader has nothing
to watch, it must set no timer.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from tidelog.services.metrics.series import metric_of, series_of
from tidelog.services.metrics.storage.history import History
from tidelog.services.metrics.storage.windows import Watch, Window
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.model.base import Instant
from tidelog.shared.runtime.tasks import run_together
from tidelog.shared.runtime.writer import RETRY_SECONDS

BEHIND_SECONDS = 3.0


class Watches:
    def __init__(
        self,
        history: History,
        catch_up: Callable[[], Awaitable[None]],
        clock: Callable[[], Instant],
    ) -> None:
        self.on_change: list[Callable[[], None]] = []
        """Called when windows have been loaded or removed."""
        self._history = history
        self._problems: dict[object, str] = {}
        self._catch_up = catch_up
        self._clock = clock
        self._held: Counter[Watch] = Counter()
        self._metrics: Counter[str] = Counter()
        self._loaded: dict[Watch, Window] = {}
        self._changed = asyncio.Event()
        # Days of rollups take a while to read, so they have a loader of their own.
        self._to_load = {by_the_minute: asyncio.Event() for by_the_minute in (False, True)}

    @property
    def problem(self) -> str:
        """Why readings are being held back."""
        return next(iter(self._problems.values()), "")

    async def run(self) -> None:
        await run_together(*map(self._load_new, self._to_load))

    def hold(self, watch: Watch) -> None:
        """To swap one watch for another, hold the new one first: they may be the same."""
        self._held[watch] += 1
        self._metrics[metric_of(watch.series)] += 1
        if watch not in self._loaded:
            self._to_load[watch.by_the_minute].set()

    def release(self, watch: Watch) -> None:
        self._held[watch] -= 1
        metric = metric_of(watch.series)
        self._metrics[metric] -= 1
        if not self._metrics[metric]:
            del self._metrics[metric]
        if not self._held[watch]:
            del self._held[watch]
            if window := self._loaded.pop(watch, None):
                self._history.windows.remove(window)
                self._announce()

    @contextmanager
    def watching(self, watch: Watch) -> Iterator[None]:
        self.hold(watch)
        try:
            yield
        finally:
            self.release(watch)

    def is_watched(self, namespace: str, name: str) -> bool:
        """Whether any series of that metric is."""
        return metric_of(series_of(namespace, name, {}, None)) in self._metrics

    def window(self, watch: Watch) -> Window | None:
        return self._loaded.get(watch)

    async def loaded(self, watch: Watch) -> Window:
        while watch not in self._loaded:
            await self._changed.wait()
        return self._loaded[watch]

    async def caught_up(self) -> None:
        """Wait until the windows have all published samples, so that lag is not missing data."""
        waiter = object()
        try:
            while problem := await self._try_to_catch_up():
                self._problems[waiter] = problem
        finally:
            self._problems.pop(waiter, None)

    async def _try_to_catch_up(self) -> str:
        try:
            async with asyncio.timeout(BEHIND_SECONDS):
                await self._catch_up()
        except TimeoutError:
            return "behind with the published samples, so it sends no readings"
        except Unavailable as error:
            await asyncio.sleep(RETRY_SECONDS)
            return str(error)
        return ""

    async def _load_new(self, by_the_minute: bool) -> None:
        asked = self._to_load[by_the_minute]
        while True:
            await asked.wait()
            asked.clear()
            new = [
                Window(watch, self._clock())
                for watch in self._held
                if watch.by_the_minute == by_the_minute and watch not in self._loaded
            ]
            try:
                await self._history.load(new)
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
                asked.set()
                continue
            for window in new:
                if window.watch in self._held:
                    self._loaded[window.watch] = window
                else:
                    self._history.windows.remove(window)
            self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()
        for listener in self.on_change:
            listener()
