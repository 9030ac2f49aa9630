"""Five-field cron expressions, in a time zone."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from tidelog.shared.model.base import Instant

_SOME_DAY = datetime(2000, 1, 1, tzinfo=UTC)
_FORM = "Write minute, hour, day of month, month and weekday, as in '30 6 * * MON-FRI'"

MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


@cache
def zone_names() -> list[str]:
    """IANA's. `localtime` would mean something else on each host."""
    return sorted(available_timezones() - {"localtime"})


def _parsed(expression: str, start: datetime = _SOME_DAY) -> CronSim:
    """At the end of a range, as in SAT-SUN, Sunday is day 7. cronsim knows it only as day 0."""
    return CronSim(re.sub(r"(?i)(?<!SUN)(?<!0)-SUN", "-7", expression), start)


def from_kubernetes(schedule: str) -> str:
    """A CronJob's schedule as a classic expression.

    Kubernetes has macros, and `?` for `*`. It also counts a step such as `*/2` in a day field as a
    restriction, so that either day field may match.
    """
    fields = MACROS.get(schedule, schedule).replace("?", "*").split()
    if len(fields) == 5:
        for position, days in ((2, "1-31"), (4, "0-6")):
            fields[position] = re.sub(r"^\*(?=/(?!1$))", days, fields[position])
    return " ".join(fields)


def check(expression: str) -> None:
    """Raises ValueError with what is wrong."""
    # Given a sixth field, cronsim would take the first for seconds.
    if len(expression.split()) != 5:
        raise ValueError(f"does not have five fields. {_FORM}")
    try:
        if next(_parsed(expression), None) is None:
            raise ValueError(f"names a day that never comes. {_FORM}")
    except CronSimError as error:
        raise ValueError(f"has a {str(error).lower()}. {_FORM}") from None


def has_both_days(expression: str) -> bool:
    """Whether it restricts both day of month and weekday. Cron then runs if either matches."""
    return not _parsed(expression).day_and


def explain(expression: str) -> str:
    return _parsed(expression).explain()


def times_after(expression: str, zone: str, after: Instant) -> Iterator[Instant]:
    """When clocks change, a repeated time counts once, and a skipped one comes after the gap.

    An expression for every hour goes on through a repeated hour, as through any other.
    """
    minute, hour, *days = expression.split()
    if hour != "*":
        # cronsim does so only if neither field starts with a star.
        minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
    start = datetime.fromtimestamp(after, ZoneInfo(zone))
    for match in _parsed(" ".join((minute, hour, *days)), start):
        if match.timestamp() > after:
            yield match.timestamp()
