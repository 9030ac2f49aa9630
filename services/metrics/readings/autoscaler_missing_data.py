"""Keeps lost and stale samples from an autoscaler, and says why a metric has no value."""

from msgspec.structs import replace

from tidelog.services.metrics.readings.autoscaler_samples import (
    AGENT_METRICS,
    FRESH_SECONDS,
    HELD_SECONDS,
    SUMMED,
    ByDimension,
    LatestSamples,
    is_built_in,
)
from tidelog.services.metrics.readings.autoscaler_values import (
    Latest,
    MetricReader,
    pick,
)
from tidelog.services.metrics.series import LiveSeries, metric_of, parse, plain_name
from tidelog.services.metrics.sources.scraping import stale_after
from tidelog.services.metrics.storage.windows import Watch
from tidelog.shared.model.base import Instant
from tidelog.shared.model.common.formatting import duration, timestamp
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.scaling.metric_targets import MetricTarget, MetricValue


def measure_metric(
    reader: MetricReader,
    watched: dict[Watch, ByDimension],
    pods: list[Pod],
    latest_samples: LatestSamples,
    live: LiveSeries,
    now: Instant,
) -> MetricValue:
    metric, found = reader.metric, watched.values()
    is_summed = metric.statistic in SUMMED
    span = FRESH_SECONDS if is_built_in(metric) else HELD_SECONDS
    since = int(now) - (metric.period if is_summed else span)
    gap = latest_samples.gap(watched, since, now, metric.period if is_summed else None)

    def is_lost(sample: Latest) -> bool:
        """A value holds until the next one, so not across a gap that may have swallowed it."""
        return gap is not None and (is_summed or sample.second < gap.until)

    problem = ""
    if metric.is_per_pod:
        own = next(iter(found), {})
        if len(found) > 1:
            own = {pod.name: [s for f in found for s in f.get(pod.name, ())] for pod in pods}
        usable = own
        if gap or not is_built_in(metric):
            usable = {
                pod.name: [
                    sample
                    for sample in own.get(pod.name, ())
                    if not (is_lost(sample) or _is_stale(sample, pod, metric, now))
                ]
                for pod in pods
            }
        if (measure := reader.of_pods(pods, usable, now)).pods:
            return measure
        samples = [sample for pod in pods for sample in own.get(pod.name, ())]
        if any(usable.get(pod.name) for pod in pods):
            problem = "its pods are starting"
        elif samples and not any(map(is_lost, samples)):
            newest = timestamp(max(sample.second for sample in samples))
            problem = f"its value is stale: no scrape has given it since {newest}"
    else:
        samples = [sample for latest in found for each in latest.values() for sample in each]
        samples = [sample for sample in samples if metric.selector.matches(sample.dimensions)]
        is_whole = not any(map(is_lost, pick(samples, metric.selector.match_labels)))
        measure = reader.of_series(pods, samples if is_whole else [], now)
    if measure != MetricValue():
        return measure
    problem = problem or (str(gap) if gap else _no_data_reason(metric, list(watched), live))
    return replace(measure, problem=problem)


def _no_data_reason(metric: MetricTarget, watches: list[Watch], live: LiveSeries) -> str:
    if is_built_in(metric) and metric.is_per_pod:
        silent = "no Service sends requests to its pods"
        return "its pods have no sample yet" if metric.name in AGENT_METRICS else silent
    wanted = f"{metric.name}{{{metric.selector}}}" if str(metric.selector) else metric.name
    reason = f"{wanted} has no sample in the last {duration(HELD_SECONDS)}"
    near = live.by_name.get(plain_name(metric.name), [])
    if metric.is_per_pod:
        reason += " with a dimension pod that names one of its pods"
    elif any(
        metric_of(series) == metric_of(watch.series)
        and watch.wants(series)
        and metric.selector.matches(parse(series).dimensions)
        for series in near
        for watch in watches
    ):
        return reason  # The series exists, but has no recent sample.
    return f"{reason}; there is {parse(near[0])}" if near else reason


def _is_stale(sample: Latest, pod: Pod, metric: MetricTarget, now: Instant) -> bool:
    """Whether a scraped pod has missed so many scrapes that its last value says nothing."""
    return pod.scraped and not is_built_in(metric) and sample.second + stale_after(pod) < int(now)
