"""Percentiles within 1%, from counts of values in bins whose width grows with the value.

This is DDSketch's scheme in a form of our own, as stored rollups must stay readable for good.
"""

from collections import Counter
from collections.abc import Iterable
from math import ceil, exp, log

BINS_PER_E = 51
"""Bin k holds the values above e^((k-1)/51), up to e^(k/51). It is part of the stored format."""

_MIDDLE = 2 / (1 + exp(1 / BINS_PER_E))
"""Of a bin's top: the value that is within 0.99% of both its ends."""

Sketch = dict[int, int]
"""How many values each bin holds. Zeros have no bin."""


def bin_of(value: float) -> int:
    return ceil(log(value) * BINS_PER_E)


def sketch_of(values: Iterable[float]) -> Sketch:
    return Counter([ceil(log(value) * BINS_PER_E) for value in values if value])


def value_at(sketch: Sketch, from_top: int) -> float:
    """The value that has this many others above it. Counting down, the zeros need no count."""
    for key in sorted(sketch, reverse=True):
        from_top -= sketch[key]
        if from_top < 0:
            return exp(key / BINS_PER_E) * _MIDDLE
    return 0.0
