"""`tidelog what-if`: runs changed manifests on recorded history, beside what really happened."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from tidelog.services.replay.simulation.demand import WorkloadName
from tidelog.services.replay.simulation.input_file import InputFile, WhatIfJob
from tidelog.services.replay.simulation.needed_pods import NeedEstimator
from tidelog.services.replay.simulation.parallel import on_all_cores
from tidelog.services.replay.simulation.proposal import Proposal
from tidelog.services.replay.simulation.recorded_forecasts import with_recorded_loads
from tidelog.services.replay.simulation.recorded_latency import LATE_SECONDS
from tidelog.services.replay.simulation.recorded_log import UNKNOWN_START_SECONDS, Recording
from tidelog.services.replay.simulation.recorded_metrics import RecordedMetrics
from tidelog.services.replay.simulation.results import Comparison, NamedOutcome
from tidelog.services.replay.simulation.run_recorder import Action, NeededPods, RunRecorder
from tidelog.services.replay.simulation.simulator import CannotSimulate, Progress, Simulator
from tidelog.services.replay.simulation.watched_series import Watchers
from tidelog.services.replay.simulation.without_jobs import job_notes
from tidelog.shared.backend import subjects
from tidelog.shared.config import POLICY, ROLLOUT_CONTROLLER
from tidelog.shared.model.base import Instant, Resource, Target
from tidelog.shared.model.common.formatting import count, timestamp
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.document import Document
from tidelog.shared.model.log.answers import Remark
from tidelog.shared.model.log.commit import AnyInput
from tidelog.shared.model.log.host_reports import HostReport
from tidelog.shared.model.log.inputs import AnalysisReading, Apply, Command, Deploy, TakeOver, Wake
from tidelog.shared.runtime.client import send_command, send_signal

_ROUTER = subjects.router("")
_INCIDENTS = {
    "pod": "crashed or turned unready",
    "host": "went silent",
    "decision": "came over half a second late",
}


class _Run(NamedTuple):
    recorder: RunRecorder
    needs: dict[WorkloadName, NeededPods]
    caveats: list[str]
    notes: list[str]


class _Replay:
    """Recorded history, to run proposals on."""

    def __init__(self, input_file: InputFile) -> None:
        self._input_file = input_file
        self.job, world = input_file.job()
        job = self.job
        self.recording = Recording(world, input_file.entries(), job.after, job.start)
        self.recorded = list(reversed(self.recording.specs.values()))
        _check_known(job, self.recorded)
        self._watchers = Watchers.among([*self.recorded, *job.documents])
        self.metrics = RecordedMetrics(input_file, self.recording, self._watchers, job)

    def run(self, own: range | None, progress: Progress) -> _Run:
        """With these of the job's documents. With None, nothing is changed."""
        (job, world), recording, metrics = self._input_file.job(), self.recording, self.metrics
        documents = [job.documents[index] for index in own or ()]
        applies = [
            each.input for each in recording.external_inputs if isinstance(each.input, Apply)
        ]
        proposal = Proposal(documents, () if own is None else job.without, applies)
        estimator = NeedEstimator(self._watchers, recording.examples, job.pod_capacity, job.start)
        arrivals = metrics.arrivals() if own is None else estimator.tap(metrics.arrivals())
        arrivals = with_recorded_loads(arrivals, self._input_file, [*self.recorded, *job.documents])
        simulator = Simulator(world, job.lead_in, arrivals, metrics.raw_from, recording.latency)
        with simulator:
            simulator.pod_behavior = lambda pod: recording.pod_behavior(
                WorkloadName.behind(world, pod), pod, simulator.now
            )
            simulator.play(_replay(simulator, recording, proposal, job.start), job.end, progress)
        if proposal.errors:
            raise CannotSimulate(*(_with_job_index(error, own) for error in proposal.errors))
        things: list[Resource | Document] = [*self.recorded, *documents]
        workloads = recording.recorder.workloads | simulator.recorder.workloads
        notes = [*_assumptions(recording, metrics, Watchers.among(things), workloads)]
        notes += [*simulator.obstacles.values(), *job_notes(things)]
        caveats = list(_caveats(recording, metrics, job.end))
        return _Run(simulator.recorder, estimator.needs, caveats, notes)


def what_if(input_file: InputFile, progress: Progress) -> Comparison:
    """Raises CannotSimulate. The runs are forks, so the input must be in memory, or mapped."""
    replay = _Replay(input_file)
    job, real = replay.job, replay.recording.recorder
    proposals = job.proposals or {"": range(len(job.documents))}
    wanted: list[range | None] = [*proposals.values()]
    # Readings that caused nothing are not recorded, nor how late they were. So only a run with no
    # change can show that a difference is the proposal's own. It is ended if there is none.
    if not any(_caveats(replay.recording, replay.metrics, job.end)):
        wanted.append(None)
    with closing(on_all_cores([partial(replay.run, own) for own in wanted], progress)) as results:
        runs = [_unless_refused(next(results)) for _ in proposals]
        caveats = runs[0].caveats
        if not caveats and any(_first_difference(real, run.recorder) for run in runs):
            control = _unless_refused(next(results))
            if first := _first_difference(real, control.recorder):
                caveats = [_divergence_caveat(first)]
    needs = {name: real.limit_to_lifetime(name, need) for name, need in runs[0].needs.items()}
    workloads = real.workloads.union(*(run.recorder.workloads for run in runs))
    outcomes = [run.recorder.close(job.end, workloads, needs, caveats + run.notes) for run in runs]
    return Comparison(
        real.close(job.end, workloads, needs, []),
        outcomes[0],
        estimated=bool(caveats),
        resolution=60 if replay.metrics.is_coarse else 1,
        warnings=list(dict.fromkeys(_new_stack_warnings(job, replay.recorded))),
        proposals=list(map(NamedOutcome.of, job.proposals, outcomes)),
    )


def _divergence_caveat(first: Action) -> str:
    return (
        f"Estimated: even with nothing changed, {first.workload.target} scales differently "
        f"than it did, from {timestamp(first.time)}. A service that was down or paused "
        "can cause that, as can a command that came just as a reading was due."
    )


def _unless_refused(result: _Run | CannotSimulate) -> _Run:
    if isinstance(result, CannotSimulate):
        raise result
    return result


def _with_job_index(error: Remark, own: range | None) -> Remark:
    """The error, pointing to its document's place among those of all the proposals."""
    return (
        error
        if error.document is None or own is None
        else replace(error, document=own[error.document])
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
        elif isinstance(given, Deploy):
            await _send_input(simulator, recording, proposal.in_release(given))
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
