"""`tidelog simulate`: runs manifests under a load trace, starting from an empty world."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import merge
from math import inf
from operator import attrgetter
from shlex import quote

from msgspec.structs import replace

from tidelog.services.metrics.series import series_of
from tidelog.services.metrics.storage.buckets import Point
from tidelog.services.registry.rules import RULES
from tidelog.services.replay.simulation import elasticity
from tidelog.services.replay.simulation.demand import (
    CONCURRENCY,
    CPU,
    REQUESTS,
    Demand,
    Load,
    Metric,
    WorkloadName,
)
from tidelog.services.replay.simulation.feed import Arrival, held
from tidelog.services.replay.simulation.recorded_latency import RecordedLatency
from tidelog.services.replay.simulation.results import Outcome, Steps
from tidelog.services.replay.simulation.run_recorder import NeededPods
from tidelog.services.replay.simulation.shared_world import SharedWorld
from tidelog.services.replay.simulation.simulator import CannotSimulate, Progress, Simulator
from tidelog.services.replay.simulation.traces import Trace
from tidelog.services.replay.simulation.watched_series import Watchers, is_same, pods_for, reads
from tidelog.services.replay.simulation.without_jobs import job_notes
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.services.replay.virtual.harness import ROOMY_HOST
from tidelog.shared.config import REGISTRY
from tidelog.shared.messages.samples import is_built_in
from tidelog.shared.model.alarms.metric_source import CronWindow, MetricSource
from tidelog.shared.model.base import Instant, Seconds
from tidelog.shared.model.common.formatting import duration
from tidelog.shared.model.common.series import SeriesName
from tidelog.shared.model.compute.host import HostSpec
from tidelog.shared.model.compute.launch_template import LaunchTemplateSpec
from tidelog.shared.model.compute.machine_image import DEFAULT_IMAGE, MachineSpec
from tidelog.shared.model.compute.pod_template import (
    Container,
    PodSpec,
    PodTemplate,
    TemplateSpec,
    allowance,
)
from tidelog.shared.model.compute.template_lookup import template_of
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.answers import Refused
from tidelog.shared.model.log.inputs import Apply
from tidelog.shared.model.workloads.group import Workload
from tidelog.shared.model.world import World
from tidelog.shared.runtime.client import send_command

_UNLIMITED_HOST = replace(ROOMY_HOST, cpus=1e9, memory_bytes=2**62)
_PLACEHOLDER_TEMPLATE = TemplateSpec(PodTemplate(PodSpec((Container("app", command=("app",)),))))
_FIRST_PODS_SECONDS = 0.1
"""Pods created this early start at once, as if they had run before the trace began."""


@dataclass(frozen=True)
class Scenario:
    trace: Trace
    subject: SeriesName | WorkloadName
    """The series that the values are published as, or the workload whose load they are."""
    pod_capacity: float | None = None
    start_delay: Seconds = 30


def simulate(
    given: Sequence[Document], scenario: Scenario, progress: Progress, *, skips: bool = True
) -> Outcome:
    """Raises CannotSimulate."""
    command, trace = (
        Apply(_with_default_images(given), id="simulation", who="the files"),
        scenario.trace,
    )
    documents = command.documents
    start, watchers = trace.rows[0][0], Watchers.among(documents)
    world = _preview(command, start)
    windows = [(each.series, each.spec.cron) for each in world.all(MetricSource) if each.spec.cron]
    arrivals = merge(
        _arrivals(world, watchers, scenario),
        *(_scheduled(series, window, trace, watchers) for series, window in windows),
        key=attrgetter("arrival"),
    )
    with Simulator(
        World(), start, arrivals, inf if skips else start, RecordedLatency()
    ) as simulator:
        first, later = PodBehavior(starts_after=0), PodBehavior(starts_after=scenario.start_delay)
        simulator.pod_behavior = lambda pod: (
            first if pod.created < start + _FIRST_PODS_SECONDS else later
        )
        simulator.play(_apply(simulator, command), trace.end, progress)
    recorder = simulator.recorder
    needs = dict(_needs(recorder.workloads, watchers, scenario))
    notes = [*trace.notes, *_notes(watchers, scenario, [series for series, _ in windows])]
    notes += [*simulator.obstacles.values(), *job_notes(documents)]
    return recorder.close(trace.end, recorder.workloads, needs, notes)


def _with_default_images(documents: Sequence[Document]) -> tuple[Document, ...]:
    """Add placeholder machine images, since what a machine runs does not affect scaling."""
    machines = {
        each.namespace
        for each in documents
        if isinstance(each.spec, MachineSpec | LaunchTemplateSpec)
    }
    said = {d.namespace for d in documents if (d.kind, d.name) == ("MachineImage", DEFAULT_IMAGE)}
    images = (
        Document("MachineImage", each, DEFAULT_IMAGE, _PLACEHOLDER_TEMPLATE)
        for each in machines - said
    )
    return (*documents, *sorted(images, key=lambda image: image.namespace))


def _preview(command: Apply, now: Instant) -> World:
    """The world with nothing but the files in it."""
    scratch = SharedWorld(World(), lambda: None)
    try:
        scratch.commit(REGISTRY, command, RULES.run(scratch.world, command, now), now)
    except Refused as refusal:
        raise CannotSimulate(*refusal.answer.errors) from None
    return scratch.world


async def _apply(simulator: Simulator, command: Apply) -> None:
    await simulator.start_services(_hosts(command.documents))
    await send_command(simulator.backend.bus, command)


def _hosts(documents: Sequence[Document]) -> dict[str, HostSpec]:
    """A default host, and one for each nodeName or nodeSelector in the templates."""
    hosts = {"host": _UNLIMITED_HOST}
    for template in (getattr(document.spec, "template", None) for document in documents):
        if template and (template.spec.node_name or template.spec.node_selector):
            name = template.spec.node_name or f"host-{len(hosts)}"
            labels = hosts.get(name, _UNLIMITED_HOST).labels | template.spec.node_selector
            hosts[name] = replace(_UNLIMITED_HOST, labels=labels)
    return hosts


def _arrivals(world: World, watchers: Watchers, scenario: Scenario) -> Iterator[Arrival]:
    trace, subject = scenario.trace, scenario.subject
    if isinstance(subject, SeriesName):
        return _published(trace, subject, watchers)
    each = _load_of_one(world, watchers, subject, scenario.pod_capacity or 1)
    return (
        Demand(time, subject, {metric: max(0, value) * share for metric, share in each.items()})
        for time, value in trace.rows
    )


def _published(trace: Trace, name: SeriesName, watchers: Watchers) -> Iterator[Point]:
    units = [series.unit for series, _ in watchers.alarms if series.name == name.name]
    units += [metric.unit for _, metric in watchers.metric_targets if metric.name == name.name]
    series = series_of(name.namespace, name.name, name.dimensions, next(filter(None, units), None))
    every, ends = watchers.publish_interval(name.name), [time for time, _ in trace.rows[1:]]
    for (time, value), end in zip(trace.rows, [*ends, trace.end], strict=True):
        yield from held(series, value, time, end, every)


def _scheduled(
    name: SeriesName, window: CronWindow, trace: Trace, watchers: Watchers
) -> Iterator[Point]:
    """A cron MetricSource's samples. Unlike other sources, it needs nothing but the clock."""
    series = series_of(name.namespace, name.name, name.dimensions, name.unit)
    time, every = trace.rows[0][0], watchers.publish_interval(name.name)
    while time < trace.end:
        value, until = window.value_at(time)
        yield from held(series, float(value), time, min(until, trace.end), every)
        time = until


def _load_of_one(world: World, watchers: Watchers, name: WorkloadName, capacity: float) -> Load:
    """What one unit of demand adds to each metric. A pod at its capacity is at 100% of CPU."""
    metric_targets = [
        metric for target, metric in watchers.metric_targets if target == name and metric.is_per_pod
    ]
    containers = _template_of(world, name).spec.containers
    of_limits = [metric.of_limit for metric in metric_targets if metric.is_cpu]
    of_limit = all(of_limits) if of_limits else name.target.kind == "AutoScalingGroup"
    requests = {each.name: float(each.resources.request("cpu")) for each in containers}
    cores = allowance(containers, "cpu") if of_limit else sum(requests.values()) or 1
    load = {CPU: cores / capacity, REQUESTS: 1}
    if CONCURRENCY.name in watchers.names:
        load[CONCURRENCY] = 1
    for metric in metric_targets:
        if metric.container and len(containers) > 1:
            share = requests.get(metric.container, 0) / capacity if metric.is_cpu else 0.0
            load[Metric(metric.name, dimensions=(("container", metric.container),))] = share
        elif not metric.is_resource and Metric(metric.name).is_shared:
            load[
                Metric(
                    metric.name,
                    dimensions=tuple(metric.selector.match_labels.items()),
                )
            ] = 1
    return load


def _template_of(world: World, name: WorkloadName) -> PodTemplate:
    if (workload := name.find(world)) is None:
        there = [
            str(each.ref)
            if each.namespace == name.namespace
            else f"{each.ref} (with -n {each.namespace})"
            for each in world.all(Workload)
        ]
        raise CannotSimulate(
            f"the files have no workload {name.target}. They have {', '.join(there) or 'none'}."
        )
    if (template := template_of(world, workload)) is None:
        raise CannotSimulate(f"the files lack the pod template of {name.target}. Add it with -f.")
    return template


def _needs(
    workloads: set[WorkloadName], watchers: Watchers, scenario: Scenario
) -> Iterator[tuple[WorkloadName, NeededPods]]:
    subject, given = scenario.subject, scenario.pod_capacity
    capacities: dict[WorkloadName, float] = {}
    if isinstance(subject, SeriesName):
        averaged = (
            (name, metric)
            for name, metric in watchers.metric_targets
            if metric.basis == "AverageValue"
        )
        capacities = {name: metric.target for name, metric in averaged if reads(metric, subject)}
        capacities = dict.fromkeys(capacities or workloads, given) if given else capacities
    elif given:
        capacities = {subject: given}
    for name, capacity in capacities.items():
        steps: Steps = []
        for time, value in scenario.trace.rows:
            elasticity.note(steps, time, pods_for(value, capacity))
        yield name, NeededPods(steps, f"the trace, at {capacity:g} a pod")


def _notes(watchers: Watchers, scenario: Scenario, scheduled: list[SeriesName]) -> Iterator[str]:
    subject = scenario.subject
    yield f"A new pod is ready after {duration(scenario.start_delay)}, and always finds a host."
    if isinstance(subject, SeriesName):
        yield f"{subject.name} is published as it is, and does not fall as pods are added."
        unfed = [series for series, _ in watchers.alarms if not is_same(series, subject)]
        metric_targets = [
            (name, metric) for name, metric in watchers.metric_targets if not reads(metric, subject)
        ]
    else:
        unfed = [series for series, _ in watchers.alarms if not is_built_in(series.namespace)]
        metric_targets = [
            (name, metric)
            for name, metric in watchers.metric_targets
            if name != subject or not (metric.is_per_pod or is_built_in(metric.namespace or ""))
        ]
        if unmodelled := sorted(name for name in watchers.names if not Metric(name).is_shared):
            yield f"Demand does not drive {' or '.join(unmodelled)}."
    unfed = [series for series in unfed if not any(is_same(series, each) for each in scheduled)]
    for flags, name in {_flags(series): series.name for series in unfed}.items():
        yield f"An alarm gets no samples of {name}. It would with {flags}."
    for target, metric in metric_targets:
        if any(reads(metric, each) for each in scheduled):
            continue
        series = SeriesName(
            metric.namespace or "default",
            metric.name,
            metric.selector.match_labels,
        )
        flags = f"--demand {target.target}" if metric.is_per_pod else _flags(series)
        yield (
            f"The autoscaler of {target.target} gets no samples of {metric}. It would with {flags}."
        )


def _flags(series: SeriesName) -> str:
    words = ["--metric", series.name]
    if series.namespace != "default":
        words += ["--metric-namespace", series.namespace]
    words += [word for pair in series.dimensions.items() for word in ("-d", "=".join(pair))]
    return " ".join(map(quote, words))
