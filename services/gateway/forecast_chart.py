"""The part of `describe` that shows how a ForecastScaling policy has done."""

from statistics import fmean

from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.metric_queries import DESCRIBE_TIMEOUT_SECONDS, query_metrics
from tidelog.services.gateway.views.page import Page, field, section
from tidelog.shared import text_chart
from tidelog.shared.backend.interface import Bus
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.messages.forecast_series import ForecastSeries
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common.formatting import age
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.scaling.policy import Policy

_MINUTE = 60
_DAY_MINUTES = 1440
_TITLE = "Load in pods, with • for its forecast and ─ for the margin"


async def forecast_lines(bus: Bus, resource: Resource, now: Instant) -> Page:
    """How often the workload was short in the last day, and a chart of the last hour."""
    if not (isinstance(resource, Policy) and (forecast := resource.spec.forecast)):
        return []
    series, end = ForecastSeries.of(resource), int(now) // _MINUTE * _MINUTE
    try:
        load, expected, with_margin = [
            await _minutes(bus, name, end, text_chart.COLUMNS)
            for name in (series.load, series.expected, series.with_margin)
        ]
        short = [s for s in await _minutes(bus, series.short, end, _DAY_MINUTES) if s is not None]
    except ApiError as error:
        return [field("Time Short", f"not known: {error}")]
    if not short:
        return [field("Time Short", "not known: no minute of the last day has been measured")]
    share = f"{fmean(short):.2%} of the last {age(len(short) * _MINUTE)} measured"
    if resource.is_dry_run:
        share += ", at sizes that this dry run did not set"
    pods = [None if total is None else total / forecast.metric_target.target for total in load]
    start = end - text_chart.COLUMNS * _MINUTE
    chart = text_chart.draw(pods, start, end, marks=expected, line=with_margin)
    return [field("Time Short", share), *section(_TITLE, [[line] for line in chart])]


async def _minutes(bus: Bus, series: SeriesName, end: int, minutes: int) -> list[float | None]:
    starts = range(end - minutes * _MINUTE, end, _MINUTE)
    question = q.GetStatistics(series, starts.start, end, _MINUTE, ("Average",))
    found = await query_metrics(bus, question, q.Statistics, DESCRIBE_TIMEOUT_SECONDS)
    values = {period.start: period.values.get("Average") for period in found.periods}
    return [values.get(start) for start in starts]
