"""A workload's present load: the mean of the seconds since it last jumped. Pure.

This differs from an HPA's noise filter in two ways. It takes the total, and so carries on as pods
come and go. And as a forecast has no tolerance, a jump of any size counts if it is clear of noise.
"""

from math import dist, sqrt

_LONGEST_SECONDS = 60
_JUMP_DEVIATIONS = 4
_SECONDS_TO_KNOW_NOISE = 5


class Level:
    def __init__(self) -> None:
        self.unconfirmed: float | None = None
        """The latest second's load, if it stands out. The next shows whether it was a jump."""
        self.value = 0.0
        self._loads: list[float] = []

    @property
    def is_flat(self) -> bool:
        return len(set(self._loads)) == 1

    def add(self, load: float) -> None:
        first, self.unconfirmed = self.unconfirmed, None
        if first is not None:
            if self._direction(first) == self._direction(load):
                self._keep([load])  # The first second saw only a part of the change.
                return
            self._keep([*self._loads, first])
        if self._direction(load):
            self.unconfirmed = load
        else:
            self._keep([*self._loads, load])

    def repeat(self, load: float, seconds: int) -> None:
        """The same as adding it that many times, but faster."""
        while seconds and (self.unconfirmed is not None or set(self._loads) != {load}):
            self.add(load)
            seconds -= 1
        if seconds:
            self._keep(self._loads + [load] * seconds)

    def _keep(self, loads: list[float]) -> None:
        self._loads = loads = loads[-_LONGEST_SECONDS:]
        self.value = round(sum(loads) / len(loads), 4)

    def _direction(self, load: float) -> int:
        """1 if it is clearly above the level, -1 if clearly below, and otherwise 0."""
        if not (loads := self._loads) or load == self.value:
            return 0
        mean, seconds = self.value, len(loads)
        # From successive differences, so that a trend is not taken for noise.
        least = _JUMP_DEVIATIONS * dist(loads[1:], loads[:-1]) / sqrt(2 * max(1, seconds - 1))
        if seconds < _SECONDS_TO_KNOW_NOISE:
            least = max(least, mean * (0.1 + 0.5 / seconds))
        return (load > mean + least) - (load < mean - least)
