"""Queries to the metrics service, for the routes and for `describe`."""

from http import HTTPStatus
from typing import TypeVar

from tidelog.services.gateway.http.errors import ApiError
from tidelog.services.gateway.views.page import Page, field, section
from tidelog.services.gateway.views.view import Finding, Json
from tidelog.shared import text_chart
from tidelog.shared.backend.interface import Bus, NoResponder, TooLarge, Unavailable
from tidelog.shared.messages import metric_queries as q
from tidelog.shared.messages.samples import Sample, series_in_namespace
from tidelog.shared.model.alarms.alarm import Alarm
from tidelog.shared.model.alarms.metric_source import MetricSource
from tidelog.shared.model.base import Instant, Resource
from tidelog.shared.model.common.formatting import count, duration, timestamp
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log import codec

A = TypeVar("A", bound=q.Answer)

_decode = codec.decoder(q.Answer)
_ADMIT_SECONDS = 1
DESCRIBE_TIMEOUT_SECONDS = 2
"""How long `describe` waits for the metrics service before it goes on without it."""


async def query_metrics(
    bus: Bus, question: q.Question, kind: type[A], timeout: float = q.TIMEOUT_SECONDS + 1
) -> A:
    try:
        answer = _decode(await bus.request(q.SUBJECT, codec.encode(question), timeout))
    except NoResponder:
        answer = q.Declined("the metrics service is not running")
    except (TimeoutError, Unavailable):
        answer = q.Declined("the metrics service did not answer in time")
    if not isinstance(answer, kind):
        raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, f"{answer.reason}.")
    return answer


async def rejected_series(bus: Bus, samples: list[Sample]) -> dict[int, str]:
    """The reason for each sample that is over a limit on series. Empty if the service is down."""
    series = [SeriesName(s.namespace, s.name, s.dimensions, s.unit) for s in samples]
    try:
        return (await query_metrics(bus, q.Admit(series), q.Admitted, _ADMIT_SECONDS)).rejected
    except (ApiError, TooLarge):
        return {}


async def chart_lines(bus: Bus, resource: Resource, now: Instant) -> Page:
    """A text chart of an alarm's metric and threshold. Other kinds have no chart."""
    if not isinstance(resource, Alarm):
        return []
    spec = resource.spec
    end = int(now) // spec.interval * spec.interval
    starts = range(end - text_chart.COLUMNS * spec.period, end, spec.period)
    series, statistic = series_in_namespace(resource.namespace, spec.series), spec.any_statistic
    question = q.GetStatistics(series, starts.start, end, spec.period, (statistic,))
    title = f"{statistic} per {duration(spec.period)}"
    try:
        found = await query_metrics(bus, question, q.Statistics, DESCRIBE_TIMEOUT_SECONDS)
    except ApiError as error:
        return [field(title, f"not drawn: {error}")]
    values = {period.start: period.values.get(statistic) for period in found.periods}
    lines = text_chart.draw(
        [values.get(start) for start in starts], starts.start, end, spec.threshold
    )
    return section(title, [[line] for line in lines] if values else [])


async def last_poll(bus: Bus, resource: Resource) -> Json | None:
    """The result of the latest poll of a MetricSource, or the latest scrape of a pod."""
    if not (isinstance(resource, MetricSource) or (isinstance(resource, Pod) and resource.scraped)):
        return None
    try:
        state = await query_metrics(
            bus, q.GetSource(resource.uid), q.SourceState, DESCRIBE_TIMEOUT_SECONDS
        )
    except ApiError as error:
        return {"time": None, "samples": 0, "trouble": str(error)}
    return {"time": timestamp(state.time), "samples": state.samples, "trouble": state.trouble}


async def poll_findings(bus: Bus, resource: Resource) -> list[Finding]:
    poll = await last_poll(bus, resource) if isinstance(resource, MetricSource) else None
    if poll and poll["trouble"]:
        return [Finding(resource, "PollFailed", f"Its last poll had trouble: {poll['trouble']}.")]
    return []


async def poll_lines(bus: Bus, resource: Resource) -> Page:
    if (poll := await last_poll(bus, resource)) is None:
        return []
    outcome = poll["trouble"] or count(poll["samples"], "sample")
    title = "Last Scrape" if isinstance(resource, Pod) else "Last Poll"
    return [field(title, f"{poll['time']}: {outcome}" if poll["time"] else outcome)]
