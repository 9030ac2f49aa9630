"""`tidelog what-if`: runs changed manifests on recorded history, beside what really happened."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from msgspec.structs import replace

from tidelog.services.replay.simulation.demand import WorkloadName
from tidelog.services.replay.simulation.feed import Arrival
from tidelog.services.replay.simulation.input_file import InputFile, WhatIfJob
from tidelog.services.replay.simulation.needed_pods import NeedEstimator
from tidelog.services.replay.simulation.proposal import Proposal
from tidelog.services.replay.simulation.recorded_latency import LATE_SECONDS
from tidelog.services.replay.simulation.recorded_log import UNKNOWN_START_SECONDS, Recording
from tidelog.services.replay.simulation.recorded_metrics import RecordedMetrics
from tidelog.services.replay.simulation.results import Comparison
from tidelog.services.replay.simulation.run_recorder import Action, RunRecorder
from tidelog.services.replay.simulation.simulator import CannotSimulate, Progress, Simulator
from tidelog.services.replay.simulation.watched_series import Watchers
from tidelog.services.replay.simulation.without_jobs import job_notes
from tidelog.shared.backend import subjects
from tidelog.shared.config import POLICY, ROLLOUT_CONTROLLER
from tidelog.shared.model.base import Instant, Resource, Target
from tidelog.shared.model.common.formatting import count, timestamp
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.log.commit import AnyInput
from tidelog.shared.model.log.host_reports import HostReport
from tidelog.shared.model.log.inputs import AnalysisReading, Apply, Command, TakeOver, Wake
from tidelog.shared.runtime.client import send_command, send_signal

_ROUTER = subjects.router("")
_INCIDENTS = {
    "pod": "crashed or turned unready",
    "host": "went silent",
    "decision": "came over half a second late",
}


def what_if(input_file: InputFile, progress: Progress) -> Comparison:
    """Raises CannotSimulate."""
    job, world = input_file.job()
    start, end = job.start, job.end
    recording = Recording(world, input_file.entries(), job.after, start)
    recorded = list(reversed(recording.specs.values()))
    _check_known(job, recorded)
    watchers = Watchers.among([*recorded, *job.documents])
    metrics = RecordedMetrics(input_file, recording, watchers, job)
    estimator = NeedEstimator(watchers, recording.examples, job.pod_capacity, start)
    applies = [each.input for each in recording.external_inputs if isinstance(each.input, Apply)]

    def run(proposal: Proposal, arrivals: Iterator[Arrival], progress: Progress) -> Simulator:
        world = input_file.job()[1]
        simulator = Simulator(world, job.lead_in, arrivals, metrics.raw_from, recording.latency)
        with simulator:
            simulator.pod_behavior = lambda pod: recording.pod_behavior(
                WorkloadName.behind(world, pod), pod, simulator.now
            )
            simulator.play(_replay(simulator, recording, proposal, start), end, progress)
        if proposal.errors:
            raise CannotSimulate(*proposal.errors)
        return simulator

    share = 1 if any(_caveats(recording, metrics, end)) else 0.5
    simulator = run(
        Proposal(job.documents, job.without, applies),
        estimator.tap(metrics.arrivals()),
        lambda done: progress(done * share),
    )
    workloads = recording.recorder.workloads | simulator.recorder.workloads
    caveats = list(_caveats(recording, metrics, end))
    if not caveats and _first_difference(recording.recorder, simulator.recorder):
        # Readings that caused nothing are not recorded, nor how late they were. So only a run
        # with no change can show that the difference is the proposal's own.
        control = run(
            Proposal((), (), applies), metrics.arrivals(), lambda done: progress(0.5 + done / 2)
        )
        if first := _first_difference(recording.recorder, control.recorder):
            caveats.append(
                f"Estimated: even with nothing changed, {first.workload.target} scales differently "
                f"than it did, from {timestamp(first.time)}. A service that was down or paused "
                "can cause that, as can a command that came just as a reading was due."
            )
    notes = [*caveats, *_assumptions(recording, metrics, watchers, workloads)]
    notes += [*simulator.obstacles.values(), *job_notes([*recorded, *job.documents])]
    return Comparison(
        recording.recorder.close(end, workloads, estimator.needs, []),
        simulator.recorder.close(end, workloads, estimator.needs, notes),
        estimated=bool(caveats),
        resolution=60 if metrics.is_coarse else 1,
        warnings=list(_new_stack_warnings(job, recorded)),
    )


def _first_difference(real: RunRecorder, simulated: RunRecorder) -> Action | None:
    """The first action that only one of them made, or made at another time."""
    sides: dict[object, tuple[list[Action], ...]] = defaultdict(lambda: ([], []))
    for side, recorder in enumerate((real, simulated)):
        for action in recorder.actions:
            sides[action.workload, action.what][side].append(action)
    pairs = (pair for both in sides.values() for pair in zip_longest(*both))
    odd = (each for pair in pairs if not _is_alike(*pair) for each in pair if each)
    return min(odd, key=lambda each: each.time, default=None)


def _is_alike(one: Action | None, other: Action | None) -> bool:
    return bool(one and other and abs(one.time - other.time) <= LATE_SECONDS)


def _check_known(job: WhatIfJob, recorded: list[Resource]) -> None:
    known = {(each.namespace, Target(each.kind, each.name)) for each in recorded}
    for namespace, target in job.without:
        if (namespace, target) not in known:
            raise CannotSimulate(f"there was no {target} in {namespace} then, to do without.")


def _new_stack_warnings(job: WhatIfJob, recorded: list[Resource]) -> Iterator[str]:
    """A stack is named after its file, so a renamed copy of a template would be a second stack."""
    stacks = dict.fromkeys(each.name for each in recorded if each.kind == "Stack")
    for document in job.documents:
        if document.kind == "Stack" and stacks and document.name not in stacks:
            yield (
                f"Stack/{document.name} is new, so it runs beside what was recorded. "
                f"To try it in the place of {' or '.join(stacks)}, give --stack"
            )


async def _replay(
    simulator: Simulator, recording: Recording, proposal: Proposal, start: Instant
) -> None:
    world, bus = simulator.world, simulator.backend.bus
    await simulator.replay_lead_in(recording.lead_in)
    await simulator.until(start)
    await simulator.start_services(
        {host.name: host.spec for host in world.all(Host) if not host.lost}
    )
    for writer in [writer for writer in world.holders if writer.startswith(_ROUTER)]:
        simulator.add_router(writer.removeprefix(_ROUTER))
    for command in proposal.initial_commands(world):
        await send_command(bus, command)
    await send_command(bus, proposal.instead_of(None, world, simulator.now))
    for time, given in recording.external_inputs:
        await simulator.until(time)
        if isinstance(given, Apply):
            await _send_input(simulator, recording, proposal.instead_of(given, world, time))
        else:
            await _send_input(simulator, recording, given)


async def _send_input(simulator: Simulator, recording: Recording, given: AnyInput) -> None:
    """An input that no longer applies, such as one for a pod that was never made, is refused."""
    world, bus = simulator.world, simulator.backend.bus
    match given:
        case Command():
            await send_command(bus, replace(given, after=world.position))
        case HostReport():
            simulator.add_host(given.name, given.spec)
        case TakeOver() if given.writer.startswith(_ROUTER):
            simulator.add_router(given.writer.removeprefix(_ROUTER))
        case Wake() | AnalysisReading() if was := recording.specs.get(
            (given.uid, given.generation)
        ):
            service = POLICY if isinstance(given, Wake) else ROLLOUT_CONTROLLER
            for counterpart in world.named(Resource, was.kind, was.namespace, was.name):
                signal = replace(given, uid=counterpart.uid, generation=counterpart.generation)
                await send_signal(bus, service, signal)


def _caveats(recording: Recording, metrics: RecordedMetrics, end: Instant) -> Iterator[str]:
    """Reasons why even unchanged files could give a different result."""
    if metrics.is_coarse:
        yield (
            f"Estimated from one-minute averages until {timestamp(min(metrics.raw_from, end))}, "
            "as the samples are no longer kept. Shorter peaks do not show."
        )
    elif metrics.raw_from > end:
        yield "Estimated with no metric history: none is kept for this time."
    if restarts := recording.restarts:
        services = ", ".join(sorted({name.partition(".")[0] for _, name in restarts}))
        yield (
            f"Estimated as if no service had been down, but some started again ({services}), "
            f"the first at {timestamp(restarts[0][0])}."
        )
    elif metrics.silence:
        first, last = map(timestamp, metrics.silence)
        yield f"Estimated as if all services had run, but no sample came from {first} to {last}."
    for noun, what in _INCIDENTS.items():
        if number := recording.incidents[noun]:
            yield f"Estimated as if all had gone well, but {count(number, noun)} {what}."
    if any(isinstance(each.input, AnalysisReading) for each in recording.external_inputs):
        yield "Estimated with the recorded results of analyses, which were not measured again."


def _assumptions(
    recording: Recording, metrics: RecordedMetrics, watchers: Watchers, workloads: set[WorkloadName]
) -> Iterator[str]:
    if metrics.shared & watchers.names or (metrics.shared and "CPUUtilization" in watchers.names):
        yield (
            "Where the pods differ from the recorded ones, they share the recorded total evenly. "
            "Load that overloaded pods turned away is not known."
        )
    if names := sorted(metrics.replayed - metrics.shared):
        yield f"Replayed as recorded, whatever the number of pods: {', '.join(names)}."
    if names := sorted(watchers.names - metrics.heard - {"ready_pods"}):
        yield f"No sample is recorded of {', '.join(names)}."
    for name in sorted(workloads, key=lambda name: str(name.target)):
        if name not in recording.start_ups:
            yield (
                f"No start of a pod of {name.target} is recorded, "
                f"so one is taken to be ready after {UNKNOWN_START_SECONDS}s."
            )
        elif any(target == name for _, target in watchers.policies):
            seconds = recording.start_ups[name]
            yield f"A new pod of {name.target} is ready after {seconds:.1f}s, the recorded median."
