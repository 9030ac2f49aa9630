"""An event loop whose clock jumps to the next timer, instead of waiting for it."""

import asyncio
import selectors

# A jump goes a little past the timer, or rounding could leave it for ever about to fire.
_OVERSHOOT = 1e-6


class Stalled(Exception):
    """Every task waits, and no timer will wake any of them."""


class _JumpingSelector(selectors.SelectSelector):
    elapsed = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout is None:
            raise Stalled
        if timeout > 0:
            self.elapsed += timeout + _OVERSHOOT
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """It does no real I/O, so what runs on it has to be in memory, and in one thread."""

    def __init__(self) -> None:
        self._jumping = _JumpingSelector()
        super().__init__(self._jumping)

    def time(self) -> float:
        return self._jumping.elapsed
