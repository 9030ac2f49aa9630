"""A metric series' name, and how a series differs from the one that an alarm watches."""

from typing import Literal

from tidelog.shared.model.base import Labels, Seconds, Value
from tidelog.shared.model.common.arns import local_name
from tidelog.shared.model.common.formatting import age

GROUP_DIMENSION = "AutoScalingGroupName"


class SeriesName(Value):
    namespace: str
    name: str
    dimensions: Labels = {}
    unit: str | None = None

    def __str__(self) -> str:
        pairs = ",".join(f"{key}={value}" for key, value in sorted(self.dimensions.items()))
        return f"{self.namespace}/{self.name}" + (f"{{{pairs}}}" if pairs else "")


def stored_dimensions(namespace: str, name: str, dimensions: Labels) -> Labels:
    """A group's CPU may be asked for by the name that AWS's clients know the group by."""
    if (namespace, name) == ("AWS/EC2", "CPUUtilization") and GROUP_DIMENSION in dimensions:
        return dimensions | {GROUP_DIMENSION: local_name(dimensions[GROUP_DIMENSION])}
    return dimensions


class Difference(Value):
    part: Literal["namespace", "name", "unit", "dimension"]
    wanted: str | None
    found: str | None
    key: str = ""
    """A dimension's name."""

    def __str__(self) -> str:
        if self.part != "dimension":
            has = f"the {self.part} {self.found}" if self.found else f"no {self.part}"
            return f"has {has}, not {self.wanted}"
        if self.wanted is None:
            return f"also has the dimension {self.key}"
        if self.found is None:
            return f"lacks the dimension {self.key}"
        return f"has {self.key}={self.found}, not {self.wanted}"


class NearMiss(Value):
    """Why an alarm has no data, although similar samples are arriving."""

    series: SeriesName
    differences: tuple[Difference, ...] = ()
    lateness: Seconds | None = None
    """It is the right series, but samples come this long after their time."""
    no_percentiles: bool = False

    @property
    def signature(self) -> object:
        """Identifies the mistake. It does not change with whichever series is the most similar."""
        parts = [(each.part, each.key) for each in self.differences]
        return parts, self.lateness is None, self.no_percentiles

    def __str__(self) -> str:
        if self.no_percentiles:
            return "its samples give no percentiles, as they hold negative values or statistic sets"
        if self.lateness is not None:
            when = "after" if self.lateness > 0 else "before"
            return (
                f"its samples come {age(abs(self.lateness))} {when} their time, outside the "
                "periods judged (check the sender's clock and how often it sends)"
            )
        return f"the nearest series, {self.series}, {' and '.join(map(str, self.differences))}"
