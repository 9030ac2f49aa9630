"""Publishing samples, listing series, and reading their statistics."""

from http import HTTPStatus
from math import ceil
from typing import Annotated, TypedDict, get_args

from msgspec import Meta

from tidelog.services.gateway.api_types import Time
from tidelog.services.gateway.http.errors import ApiError, BadRequest
from tidelog.services.gateway.http.request import JSON, Call
from tidelog.services.gateway.metric_queries import query_metrics, rejected_series
from tidelog.services.gateway.views.selection import Query
from tidelog.services.gateway.views.view import Json
from tidelog.shared import text_chart
from tidelog.shared.backend import subjects
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.messages.samples import MAX_BYTES, Rejection, Sample, read_samples
from tidelog.shared.model.alarms.alarm import Statistic, percentile_of
from tidelog.shared.model.base import Instant, Labels
from tidelog.shared.model.common.formatting import parse_duration, timestamp
from tidelog.shared.model.common.series import SeriesName

SAMPLES = {JSON: Annotated[bytes, Sample, list[Sample]], "text/plain": str}
"""The bodies that `publish` accepts. Text is InfluxDB's line protocol."""

_HIGH_RESOLUTION_SECONDS = 3 * 3600
"""How far back periods under a minute are available. They are computed from raw samples."""
_SHORT_PERIODS = (1, 2, 5, 10, 15, 30)
_MAX_PERIOD_SECONDS = 15 * 86400


class SeriesQuery(Query, frozen=True, kw_only=True):
    namespace: str | None = None
    name: str | None = None
    dimension: tuple[str, ...] = ()
    """Each is KEY=VALUE. Series with more dimensions also match."""
    scope: str | None = None
    """A namespace of metrics or, for built-in series, of resources."""
    offset: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    limit: Annotated[int, Meta(ge=1, le=q.MAX_SERIES)] = q.MAX_SERIES


class StatisticsQuery(Query, frozen=True, kw_only=True):
    name: str
    namespace: str = "default"
    dimension: tuple[str, ...] = ()
    """Each is KEY=VALUE. Give all that the series has."""
    unit: str | None = None
    start: str = "10m"
    """An age or an RFC 3339 time."""
    end: str = "now"
    period: str | None = None
    statistic: tuple[str, ...] = ("Average",)
    """Average, Sum, Minimum, Maximum, SampleCount, or p0 to p100."""


class Published(TypedDict):
    accepted: int
    rejected: list[Rejection]


class Series(TypedDict):
    namespace: str
    name: str
    dimensions: Labels
    unit: str | None


class LiveSeries(Series):
    lastSeen: Time


class SeriesList(TypedDict):
    items: list[LiveSeries]
    total: int
    time: Time


class Datapoint(TypedDict):
    """`values` are by statistic. One too large for a number is null."""

    time: Time
    sampleCount: int
    values: dict[str, float | None]


class Statistics(Series):
    """`period` is in seconds. Only periods with samples have a datapoint."""

    start: Time
    end: Time
    period: int
    statistics: list[str]
    datapoints: list[Datapoint]


async def publish(call: Call) -> Published:
    """Valid samples are accepted even if others are not. If none is valid, the status is 400."""
    backend, body = call.state.backend, await call.body(MAX_BYTES)
    settings = (await call.state.world()).settings
    good, rejections = read_samples(body, backend.clock(), settings)
    # Forward the whole body, so that the metrics service also counts the rejected samples.
    await backend.bus.publish(f"{subjects.SAMPLES}.api", body)
    no_room = await rejected_series(backend.bus, good) if good else {}
    invalid = {rejection.index for rejection in rejections}
    places = [index for index in range(len(good) + len(rejections)) if index not in invalid]
    rejections += (Rejection(places[index], reason) for index, reason in no_room.items())
    rejections.sort(key=lambda rejection: rejection.index or 0)
    accepted = len(good) - len(no_room)
    if rejections and not accepted:
        raise ApiError(
            HTTPStatus.BAD_REQUEST,
            *(
                each.reason if each.index is None else f"sample {each.index}: {each.reason}"
                for each in rejections
            ),
        )
    return {"accepted": accepted, "rejected": rejections}


async def list_series(call: Call, query: SeriesQuery) -> Annotated[Json, SeriesList]:
    dimensions = _dimensions(query.dimension)
    scope = query.scope or call.caller.namespace or None
    call.caller.require_namespace(scope)
    question = q.ListSeries(
        query.namespace, query.name, dimensions, scope, query.offset, query.limit
    )
    found = await query_metrics(call.state.backend.bus, question, q.SeriesList)
    items = [
        _series_fields(each.series) | {"lastSeen": timestamp(each.heard)}
        for each in found.items
        if call.caller.sees_series(call.state.replica.world, each.series)
    ]
    return {"items": items, "total": found.total, "time": timestamp(call.state.backend.clock())}


async def statistics(call: Call, query: StatisticsQuery) -> Annotated[Json, Statistics]:
    series = SeriesName(query.namespace, query.name, _dimensions(query.dimension), query.unit)
    if not f"{series} {series.unit}".isprintable():
        raise BadRequest("no series has a control character in its name, dimensions or unit.")
    call.caller.require_series(call.state.replica.world, series)
    starts = _periods(call, query)
    question = q.GetStatistics(series, starts.start, starts.stop, starts.step, _statistics(query))
    found = await query_metrics(call.state.backend.bus, question, q.Statistics)
    return _series_fields(series) | {
        "start": timestamp(starts.start),
        "end": timestamp(starts.stop),
        "period": starts.step,
        "statistics": question.statistics,
        "datapoints": [
            {"time": timestamp(each.start), "sampleCount": each.samples, "values": each.values}
            for each in found.periods
        ],
    }


def _series_fields(series: SeriesName) -> Json:
    return {field: getattr(series, field) for field in series.__struct_fields__}


def _dimensions(given: tuple[str, ...]) -> Labels:
    if not all("=" in pair for pair in given):
        raise BadRequest("a dimension is written KEY=VALUE.")
    return dict(pair.partition("=")[::2] for pair in given)


def _statistics(query: StatisticsQuery) -> tuple[str, ...]:
    known = {name.lower(): name for name in get_args(Statistic)}
    names = tuple(dict.fromkeys(known.get(n.lower(), n.lower()) for n in query.statistic))
    for name in names:
        if name.lower() not in known and percentile_of(name) is None:
            listed = ", ".join(known.values())
            raise BadRequest(f"{name[:40]!r} is not a statistic. Use {listed}, or p0 to p100.")
    if len(names) > q.MAX_STATISTICS:
        raise BadRequest(f"ask for at most {q.MAX_STATISTICS} statistics at a time.")
    return names


def _periods(call: Call, query: StatisticsQuery) -> range:
    """Each period's start. As in CloudWatch, the first rounds down to the period, or a minute."""
    start, end = _time(call, query.start), _time(call, query.end)
    if start >= end:
        raise BadRequest("the start must come before the end.")
    is_recent = start >= call.state.backend.clock() - _HIGH_RESOLUTION_SECONDS
    if query.period is None:
        shortest = round(end - start) / text_chart.COLUMNS
        period = next(
            (p for p in _SHORT_PERIODS if is_recent and p >= shortest),
            ceil(shortest / 60 or 1) * 60,
        )
    else:
        period = _period(query.period)
    if period < 60 and not is_recent:
        raise BadRequest("periods under a minute reach back 3 hours. Ask for whole minutes.")
    step = min(period, 60)
    if query.period is None:
        # Enough periods to fill a chart, ending with the current one.
        last = int(end) // step * step + step
        return range(last - ceil(round(end - start) / period or 1) * period, last, period)
    starts = range(int(start) // step * step, ceil(end / step) * step, period)
    if len(starts) > q.MAX_PERIODS:
        raise BadRequest(f"that is over {q.MAX_PERIODS:,} periods. Ask for longer ones, or fewer.")
    return starts


def _period(text: str) -> int:
    seconds = parse_duration(text) or parse_duration(f"{text}s")
    if not seconds or seconds > _MAX_PERIOD_SECONDS or seconds % (1 if seconds < 60 else 60):
        raise BadRequest("a period is 1 to 59 seconds, or whole minutes up to 15 days.")
    return int(seconds)


def _time(call: Call, text: str) -> Instant:
    if isinstance(time := call.state.when(text), int):
        raise BadRequest(f"{text} is a log position. Give an age (10m) or an RFC 3339 time.")
    return min(time, call.state.backend.clock() + 86400)
