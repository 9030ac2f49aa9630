"""Percentiles within 1%, from counts of values in bins whose width grows with the value.

This is DDSketch's scheme in a form of our own, as stored rollups must stay readable for good.
"""

from collections import Counter
from collections.abc import Iterable
from math import ceil, exp2, log2

BINS_PER_DOUBLING = 35
"""Bin k holds the values above 2^((k-1)/35), up to 2^(k/35). It is part of the stored format."""

_MIDDLE = 2 / (1 + exp2(1 / BINS_PER_DOUBLING))
"""Multiplying a bin's upper bound by this gives a value within 1% of both of its bounds."""

Sketch = dict[int, int]
"""How many values each bin holds. Zeros have no bin."""


def bin_of(value: float) -> int:
    return ceil(log2(value) * BINS_PER_DOUBLING)


def sketch_of(values: Iterable[float]) -> Sketch:
    return Counter([ceil(log2(value) * BINS_PER_DOUBLING) for value in values if value])


def value_at(sketch: Sketch, from_top: int) -> float:
    """The value with this many others above it. Counting from the top, zeros need no bin."""
    for key in sorted(sketch, reverse=True):
        from_top -= sketch[key]
        if from_top < 0:
            return exp2(key / BINS_PER_DOUBLING) * _MIDDLE
    return 0.0
