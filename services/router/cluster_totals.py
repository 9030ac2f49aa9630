"""Sums request rates and concurrency across routers.

Latency and error samples from several routers can simply be pooled. But each router sees only its
part of a rate, and averaging the parts would understate it. So the routers broadcast their parts,
and the live router whose name sorts first publishes the sums.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress

from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import TooLarge, Unavailable
from tidelog.shared.messages.samples import OWN_NAMESPACE, Sample
from tidelog.shared.model.base import Instant, Seconds, Value
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.log import codec
from tidelog.shared.runtime.runtime import Runtime

_SUMMED = ("requests_per_second", "concurrency")
_COLLECT_WAIT: Seconds = 0.2
"""How long to wait for the others' parts. All routers measure at the same point of each second."""
_MAX_AGE: Seconds = 1.5

_Series = tuple[str, tuple[tuple[str, str], ...]]


class _Part(Value):
    router: str
    values: list[tuple[_Series, float]]


_decode = codec.decoder(_Part)


class Totals:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._received: dict[str, tuple[Instant, _Part]] = {}

    async def listen(self) -> None:
        async with self._runtime.backend.bus.serve(subjects.TRAFFIC, self._receive):
            await asyncio.Event().wait()

    async def share(self, samples: list[Sample]) -> list[Sample]:
        """Takes what this router has measured, and returns what it is to publish."""
        runtime, measured = self._runtime, self._runtime.now()
        routers = [name for name in runtime.world.holders if name.startswith(subjects.router(""))]
        if len(routers) == 1 or not samples:
            return samples
        values = [
            ((each.name, tuple(each.dimensions.items())), each.value or 0)
            for each in samples
            if each.name in _SUMMED
        ]
        own = _Part(runtime.name, values)
        with suppress(Unavailable, TooLarge):
            await runtime.backend.bus.publish(subjects.TRAFFIC, codec.encode(own))
        await asyncio.sleep(_COLLECT_WAIT)
        others = [
            part for at, part in self._received.values() if abs(runtime.now() - at) < _MAX_AGE
        ]
        pooled = [each for each in samples if each.name not in _SUMMED]
        if any(part.router < own.router for part in others):
            return pooled
        # A silent router's HAProxy may be busy, so there is no true sum until it reports or its
        # host is lost. The metrics service records the missing sums as a gap.
        expected = {subjects.router(host.name) for host in runtime.world.all(Host) if not host.lost}
        silent = expected.intersection(routers) - {part.router for part in (own, *others)}
        return pooled if silent else pooled + _sums([own, *others], measured)

    async def _receive(self, data: bytes) -> None:
        with suppress(*codec.UNREADABLE):
            part = _decode(data)
            if part.router != self._runtime.name and part.router in self._runtime.world.holders:
                self._received[part.router] = (self._runtime.now(), part)


def _sums(parts: list[_Part], now: Instant) -> list[Sample]:
    sums: dict[_Series, float] = defaultdict(float)
    for part in parts:
        for series, value in part.values:
            sums[series] += value
    return [
        Sample(name, round(value, 2), namespace=OWN_NAMESPACE, dimensions=dict(pairs), time=now)
        for (name, pairs), value in sums.items()
    ]
