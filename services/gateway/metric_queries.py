"""What only the metrics service knows, for the routes and for `describe`."""

from http import HTTPStatus
from typing import TypeVar

from tidelog.services.gateway.http.errors import Problem
from tidelog.services.gateway.views.page import Page, field, section
from tidelog.services.gateway.views.view import Json
from tidelog.shared import text_chart
from tidelog.shared.backend.interface import Bus, NoResponder, Unavailable
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.messages.samples import as_seen_from
from tidelog.shared.model.alarms.alarm import Alarm
from tidelog.shared.model.alarms.metric_source import MetricSource
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common.formatting import count, duration, timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log import codec

A = TypeVar("A", bound=q.Answer)

_decode = codec.decoder(q.Answer)
_PAGE_SECONDS = 2
"""The rest of a page does not wait longer for a chart."""


async def ask(
    bus: Bus, question: q.Question, kind: type[A], patience: float = q.PATIENCE_SECONDS + 1
) -> A:
    try:
        answer = _decode(await bus.request(q.SUBJECT, codec.encode(question), patience))
    except NoResponder:
        answer = q.Declined("the metrics service is not running")
    except (TimeoutError, Unavailable):
        answer = q.Declined("the metrics service did not answer in time")
    if not isinstance(answer, kind):
        raise Problem(HTTPStatus.SERVICE_UNAVAILABLE, f"{answer.reason}.")
    return answer


async def chart_lines(bus: Bus, resource: Resource, now: Instant) -> Page:
    """An alarm's series up to now, against its threshold."""
    if not isinstance(resource, Alarm):
        return []
    spec = resource.spec
    end = int(now) // spec.interval * spec.interval
    starts = range(end - text_chart.COLUMNS * spec.period, end, spec.period)
    series, statistic = as_seen_from(resource.namespace, spec.series), spec.any_statistic
    question = q.GetStatistics(series, starts.start, end, spec.period, (statistic,))
    title = f"{statistic} per {duration(spec.period)}"
    try:
        found = await ask(bus, question, q.Statistics, _PAGE_SECONDS)
    except Problem as problem:
        return [field(title, f"not drawn: {problem}")]
    values = {period.start: period.values.get(statistic) for period in found.periods}
    lines = text_chart.draw(
        [values.get(start) for start in starts], starts.start, end, spec.threshold
    )
    return section(title, [[line] for line in lines] if values else [])


async def last_poll(bus: Bus, resource: Resource) -> Json | None:
    """Of a MetricSource or a scraped pod."""
    if not (isinstance(resource, MetricSource) or (isinstance(resource, Pod) and resource.scraped)):
        return None
    try:
        state = await ask(bus, q.GetSource(resource.uid), q.SourceState, _PAGE_SECONDS)
    except Problem as problem:
        return {"time": None, "samples": 0, "trouble": str(problem)}
    return {"time": timestamp(state.time), "samples": state.samples, "trouble": state.trouble}


async def poll_lines(bus: Bus, resource: Resource) -> Page:
    if (poll := await last_poll(bus, resource)) is None:
        return []
    outcome = poll["trouble"] or count(poll["samples"], "sample")
    title = "Last Scrape" if isinstance(resource, Pod) else "Last Poll"
    return [field(title, f"{poll['time']}: {outcome}" if poll["time"] else outcome)]
