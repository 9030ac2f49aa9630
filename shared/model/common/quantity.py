"""Kubernetes' quantities, such as 250m and 1.5Gi."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_FORM = re.compile(
    r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30}))(?:[eE]([+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]?))",
    re.ASCII,
)
_FINEST = 10**9


@lru_cache(maxsize=1024)
def parse_quantity(text: str) -> Fraction:
    match = _FORM.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a quantity. Write it as 2, 250m, 128Mi or 1G")
    digits, exponent, suffix = match.groups()
    if suffix in _BINARY:
        scale = Fraction(2) ** _BINARY[suffix]
    else:
        scale = Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])
    value = Fraction(digits) * scale
    rounded_up = Fraction(math.ceil(abs(value) * _FINEST), _FINEST)
    return rounded_up if value >= 0 else -rounded_up


def as_quantity(value: float) -> str:
    """The shortest of the usual ways to write it."""
    if value and value % 2**20 == 0:
        return f"{value / 2**20:.0f}Mi"
    for suffix, scale in (("", 1), ("m", 10**3), ("u", 10**6)):
        if round(value * scale) / scale == value:
            return f"{value * scale:.0f}{suffix}"
    return f"{value * _FINEST:.0f}n"
