"""The values that an autoscaler's next readings will have, while its samples repeat. Pure."""

from collections.abc import Iterator
from itertools import product

from tidelog.services.metrics.readings.autoscaler_values import MetricReader, with_estimate
from tidelog.services.metrics.readings.noise_filter import Bounds
from tidelog.shared.model.scaling.metric_targets import MetricValue

Values = tuple[MetricValue, ...]


class Outlook:
    """Only the noise filters move then. This runs copies of them ahead."""

    def __init__(self, readers: list[MetricReader], values: Values) -> None:
        self._values = values
        self._filters = {
            index: reader.noise_filter.copy()
            for index, (reader, measure) in enumerate(zip(readers, values, strict=True))
            if measure.pods or measure.value is not None
        }

    def advance(self) -> Values:
        """The values of one second later."""
        values = list(self._values)
        for index, noise_filter in self._filters.items():
            noise_filter.repeat(1)
            values[index] = with_estimate(values[index], *noise_filter.estimate())
        return tuple(values)

    def extremes(self) -> Iterator[Values] | None:
        """The lowest and highest values from here on, with no noise margin and with the widest."""
        known = {
            index: bounds
            for index, noise_filter in self._filters.items()
            if (bounds := noise_filter.bounds())
        }
        return self._corners(known) if len(known) == len(self._filters) else None

    def _corners(self, known: dict[int, Bounds]) -> Iterator[Values]:
        is_flat = all(bounds.lowest == bounds.highest for bounds in known.values())
        for is_high, is_wide in product((False,) if is_flat else (False, True), (False, True)):
            values = list(self._values)
            for index, (lowest, highest, noise_margin) in known.items():
                row = highest if is_high else lowest
                values[index] = with_estimate(values[index], row, noise_margin * is_wide)
            yield tuple(values)
