"""A fault that loses samples unread, and the invariant that nothing is decided without them."""

from collections import defaultdict

from tests.faults.invariants import TRUE_FIGURES, require
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.inputs import AlarmReading, ScalerReading

_CLOCK_FAULTS = {"jump_clock", "skew_clock"}


class LostSamples:
    def __init__(self, harness, faults):
        self.is_flooded = False
        """While it is, each second's samples are lost."""
        self._harness = harness
        # With a wrong clock, one time can name two moments.
        self._is_checked = not _CLOCK_FAULTS.intersection(faults)
        self._times = defaultdict(list)
        """By the number of rewinds. After one, a newer sample can have an earlier time."""

    async def overflow(self):
        """A sample of the load arrives, and another publisher's pushes it out of the buffer."""
        store = self._harness.store
        if not await store.batches.positions():
            return  # Nothing has been measured yet.
        await store.buffer._receive(codec.encode(Sample("load", 50)))
        store.buffer.drop()
        await store.buffer._receive(codec.encode(Sample("noise", 1)))
        if self._is_checked:
            self._times[self._harness.clock_rewinds].append(self._harness.now)

    def check(self, entry, _):
        reading = entry.commit.input
        if isinstance(reading, AlarmReading):
            spans = [(point.start, point.start + 1) for point in reading.datapoints]
        elif isinstance(reading, ScalerReading):
            held = (value for value in reading.values if value.value is not None)
            spans = [(value.sampled + 1, reading.time) for value in held]
        else:
            return
        for time in self._times[self._harness.clock_rewinds]:
            is_covered = any(since <= time < until for since, until in spans)
            require(not is_covered, TRUE_FIGURES, f"#{entry.position} lacks the sample of {time}")
