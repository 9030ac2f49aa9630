import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support.tidelog import Tidelog


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self):
        too_high = self.at_most is not None and self.value > self.at_most
        return not too_high and (self.at_least is None or self.value >= self.at_least)

    def __str__(self):
        number = f"{self.value:,.0f}" if abs(self.value) >= 1000 else f"{self.value:.3g}"
        bounds = (("at most", self.at_most), ("at least", self.at_least))
        target = "".join(f"   target: {word} {n:,}" for word, n in bounds if n is not None)
        line = f"{self.what:64} {number:>10} {self.unit:6}{target}{'' if self.met else '   MISSED'}"
        return line.rstrip()


@contextmanager
def running_tidelog(*flags):
    with tempfile.TemporaryDirectory(prefix="tidelog-bench-") as home:
        tidelog = Tidelog(home)
        try:
            tidelog.up(*flags)
            yield tidelog
        finally:
            tidelog.down()


def seconds_until(condition, timeout=30):
    start = time.perf_counter()
    while not condition():
        if time.perf_counter() - start > timeout:
            raise TimeoutError
        time.sleep(0.002)
    return time.perf_counter() - start
