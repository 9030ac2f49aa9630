"""Publishing the samples that Tidelog measures itself."""

from collections.abc import Sequence
from contextlib import suppress

from tidelog.shared.backend import subjects
from tidelog.shared.backend.interface import TooLarge, Unavailable
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.log import codec
from tidelog.shared.runtime.runtime import Runtime

_SAMPLES_PER_MESSAGE = 200


async def publish_samples(runtime: Runtime, origin: str, samples: Sequence[Sample]) -> None:
    """Nothing is retried, as the next measurement follows soon."""
    size = min(_SAMPLES_PER_MESSAGE, runtime.world.settings.max_samples_per_message)
    for first in range(0, len(samples), size):
        with suppress(Unavailable, TooLarge):
            data = codec.encode(samples[first : first + size])
            await runtime.backend.bus.publish(f"{subjects.OWN_SAMPLES}.{origin}", data)
