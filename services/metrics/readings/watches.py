"""Subscribing to series: how alarms, autoscalers and analyses get their samples.

A reader is a class with `async def run(self)`, built in service.py from the runtime and the one
`Watches`. It holds a watch for as long as it needs it, and reads the watch's window:

    watch = Watch.exactly("shop", "latency", {"app": "web"}, width=1, span=65, percentiles=True)
    with watches.watching(watch):             # or hold(watch), and later release(watch)
        window = await watches.loaded(watch)  # or window(watch), which is None until then
        await watches.caught_up()             # before each round of readings
        bucket = window.summary(end - 60, end)
        bucket.statistic("p99"), bucket.count  # None and 0, if there were no samples
        window.gaps(end - 60, end)             # unless they are negligible, do not judge the bucket

`Watch.matching` takes a selector in place of dimensions. Then `window.each(since, until)` gives
each matching series separately, and `window.summary(since, until, {"pod": name})` just one.

A window is first filled with `span` seconds of history, and drops older buckets as time passes.
Take `end` from `Cadence.latest`, so that samples in flight count, and add a few seconds to `span`.
The dimensions of a built-in series go through `samples.with_namespace`. While a reader has nothing
to watch, it must set no timer.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from tidelog.services.metrics.series import metric_of, series_of
from tidelog.services.metrics.storage.history import History
from tidelog.services.metrics.storage.windows import Watch, Window
from tidelog.shared.backend.interface import Unavailable
from tidelog.shared.model.base import Instant
from tidelog.shared.runtime.tasks import run_together
from tidelog.shared.runtime.writer import RETRY_SECONDS

BEHIND_SECONDS = 3.0
_BRIEF_SECONDS = 0.3
_RECHECK_SECONDS = 0.7
_BEHIND = "behind with the published samples, so it sends no readings of them"


class OwnSamples(Protocol):
    """The buffer of Tidelog's own samples. A simulation has none."""

    async def catch_up_with_own(self) -> None: ...

    def is_own(self, namespace: str, name: str) -> bool: ...


class Watches:
    def __init__(
        self,
        history: History,
        catch_up: Callable[[], Awaitable[None]],
        clock: Callable[[], Instant],
        own: OwnSamples | None = None,
    ) -> None:
        self.on_change: list[Callable[[], None]] = []
        """Called when windows have been loaded or removed."""
        self._history = history
        self._problems: dict[object, str] = {}
        self._catch_up = catch_up
        self._own = own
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

    def are_own(self, watches: Iterable[Watch]) -> bool:
        """Whether all of their samples come through the buffer of Tidelog's own."""
        own = self._own
        return own is not None and all(own.is_own(*w.series.split("\n", 2)[:2]) for w in watches)

    def window(self, watch: Watch) -> Window | None:
        return self._loaded.get(watch)

    async def loaded(self, watch: Watch) -> Window:
        while watch not in self._loaded:
            await self._changed.wait()
        return self._loaded[watch]

    async def caught_up(self, *, own_only: bool = False) -> None:
        """Wait until the windows have all published samples, so that lag is not missing data."""
        waiter, catch_up = object(), self._catch_up
        if own_only and self._own:
            catch_up = self._own.catch_up_with_own
        try:
            while problem := await self._try(catch_up):
                self._problems[waiter] = problem
        finally:
            self._problems.pop(waiter, None)

    async def catches_up(self, reader: object, *, needs_published: bool) -> bool:
        """Wait for Tidelog's own samples. Returns whether the published ones are in as well.

        They are waited for only briefly by a reader that is behind with them or needs none, so
        that a flood holds up no reading of Tidelog's own.
        """
        if self._own is None:
            await self._catch_up()
            return True
        patience = _BRIEF_SECONDS
        if needs_published:
            patience = _RECHECK_SECONDS if reader in self._problems else BEHIND_SECONDS
        while True:
            try:
                async with asyncio.timeout(patience):
                    await self._catch_up()
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
                await self.caught_up(own_only=True)
            except TimeoutError:
                break
            else:
                self.forget(reader)
                return True
        self.forget(reader)
        if needs_published:
            self._problems[reader] = _BEHIND
        await self.caught_up(own_only=True)
        return False

    def forget(self, reader: object) -> None:
        """It has nothing to read, and so is not behind."""
        self._problems.pop(reader, None)

    async def _try(self, catch_up: Callable[[], Awaitable[None]]) -> str:
        try:
            async with asyncio.timeout(BEHIND_SECONDS):
                await catch_up()
        except TimeoutError:
            return _BEHIND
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
