"""Changed files on recorded history, beside what really happened."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from msgspec.structs import replace

from tidelog.services.replay.simulation.demand import Name
from tidelog.services.replay.simulation.feed import Arrival
from tidelog.services.replay.simulation.ledger import Ledger, Move
from tidelog.services.replay.simulation.needed_pods import Yardsticks
from tidelog.services.replay.simulation.proposal import Proposal
from tidelog.services.replay.simulation.rebuilding import Rebuilt
from tidelog.services.replay.simulation.recorded_latency import LATE_SECONDS
from tidelog.services.replay.simulation.recording import UNKNOWN_START_SECONDS, Recording
from tidelog.services.replay.simulation.results import Comparison
from tidelog.services.replay.simulation.simulator import CannotSimulate, Progress, Simulator
from tidelog.services.replay.simulation.spool import Question, Spool
from tidelog.services.replay.simulation.watched_series import Watchers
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
_TROUBLES = {
    "pod": "crashed or turned unready",
    "host": "went silent",
    "decision": "came over half a second late",
}


def what_if(spool: Spool, progress: Progress) -> Comparison:
    """Raises CannotSimulate."""
    question, world = spool.question()
    start, end = question.start, question.end
    recording = Recording(world, spool.entries(), question.after, start)
    recorded = list(reversed(recording.specs.values()))
    _check_known(question, recorded)
    watchers = Watchers.among([*recorded, *question.documents])
    rebuilt = Rebuilt(spool, recording, watchers, question)
    yardsticks = Yardsticks(watchers, recording.examples, question.pod_capacity, start)
    applies = [cue.input for cue in recording.cues if isinstance(cue.input, Apply)]

    def run(proposal: Proposal, arrivals: Iterator[Arrival], progress: Progress) -> Simulator:
        world = spool.question()[1]
        simulator = Simulator(world, question.lead_in, arrivals, rebuilt.raw_from, recording.tempo)
        with simulator:
            simulator.fate = lambda pod: recording.fate(Name.behind(world, pod), pod, simulator.now)
            simulator.play(_replay(simulator, recording, proposal, start), end, progress)
        if proposal.errors:
            raise CannotSimulate(*proposal.errors)
        return simulator

    share = 1 if any(_doubts(recording, rebuilt, end)) else 0.5
    simulator = run(
        Proposal(question.documents, question.without, applies),
        yardsticks.tap(rebuilt.arrivals()),
        lambda done: progress(done * share),
    )
    workloads = recording.ledger.workloads | simulator.ledger.workloads
    doubts = list(_doubts(recording, rebuilt, end))
    if not doubts and _departure(recording.ledger, simulator.ledger):
        # Readings that caused nothing are not recorded, nor how late they were. So only a run
        # with no change can show that the difference is the proposal's own.
        control = run(
            Proposal((), (), applies), rebuilt.arrivals(), lambda done: progress(0.5 + done / 2)
        )
        if first := _departure(recording.ledger, control.ledger):
            doubts.append(
                f"Estimated: even with nothing changed, {first.workload.target} scales otherwise "
                f"than it did, from {timestamp(first.time)}. A service that was down or stood "
                "still can do that, as can a command that came just as a reading was due."
            )
    notes = [*doubts, *_assumptions(recording, rebuilt, watchers, workloads)]
    notes += simulator.hindrances.values()
    return Comparison(
        recording.ledger.close(end, workloads, yardsticks.needs, []),
        simulator.ledger.close(end, workloads, yardsticks.needs, notes),
        estimated=bool(doubts),
        resolution=60 if rebuilt.is_coarse else 1,
        warnings=list(_strangers(question, recorded)),
    )


def _departure(real: Ledger, simulated: Ledger) -> Move | None:
    """The first move that only one of them made, or made at another time."""
    sides: dict[object, tuple[list[Move], ...]] = defaultdict(lambda: ([], []))
    for side, ledger in enumerate((real, simulated)):
        for move in ledger.moves:
            sides[move.workload, move.what][side].append(move)
    pairs = (pair for both in sides.values() for pair in zip_longest(*both))
    odd = (each for pair in pairs if not _is_alike(*pair) for each in pair if each)
    return min(odd, key=lambda each: each.time, default=None)


def _is_alike(one: Move | None, other: Move | None) -> bool:
    return bool(one and other and abs(one.time - other.time) <= LATE_SECONDS)


def _check_known(question: Question, recorded: list[Resource]) -> None:
    known = {(each.namespace, Target(each.kind, each.name)) for each in recorded}
    for namespace, target in question.without:
        if (namespace, target) not in known:
            raise CannotSimulate(f"there was no {target} in {namespace} then, to do without.")


def _strangers(question: Question, recorded: list[Resource]) -> Iterator[str]:
    """A changed copy of a template has another file name, and so would be a second stack."""
    stacks = dict.fromkeys(each.name for each in recorded if each.kind == "Stack")
    for document in question.documents:
        if document.kind == "Stack" and stacks and document.name not in stacks:
            yield (
                f"Stack/{document.name} is new, so it runs beside what was recorded. "
                f"To try it in the place of {' or '.join(stacks)}, give --stack"
            )


async def _replay(
    simulator: Simulator, recording: Recording, proposal: Proposal, start: Instant
) -> None:
    world, bus = simulator.world, simulator.backend.bus
    await simulator.relive(recording.lead_in)
    await simulator.until(start)
    await simulator.take_over({host.name: host.spec for host in world.all(Host) if not host.lost})
    for writer in [writer for writer in world.holders if writer.startswith(_ROUTER)]:
        simulator.route(writer.removeprefix(_ROUTER))
    for command in proposal.opening(world):
        await send_command(bus, command)
    await send_command(bus, proposal.instead_of(None, world, simulator.now))
    for time, given in recording.cues:
        await simulator.until(time)
        if isinstance(given, Apply):
            await _give(simulator, recording, proposal.instead_of(given, world, time))
        else:
            await _give(simulator, recording, given)


async def _give(simulator: Simulator, recording: Recording, given: AnyInput) -> None:
    """One that no longer fits, as its pod was never made, is refused like any other."""
    world, bus = simulator.world, simulator.backend.bus
    match given:
        case Command():
            await send_command(bus, replace(given, after=world.position))
        case HostReport():
            simulator.join(given.name, given.spec)
        case TakeOver() if given.writer.startswith(_ROUTER):
            simulator.route(given.writer.removeprefix(_ROUTER))
        case Wake() | AnalysisReading() if was := recording.specs.get(
            (given.uid, given.generation)
        ):
            service = POLICY if isinstance(given, Wake) else ROLLOUT_CONTROLLER
            for double in world.named(Resource, was.kind, was.namespace, was.name):
                signal = replace(given, uid=double.uid, generation=double.generation)
                await send_signal(bus, service, signal)


def _doubts(recording: Recording, rebuilt: Rebuilt, end: Instant) -> Iterator[str]:
    """What could make even unchanged files come out otherwise."""
    if rebuilt.is_coarse:
        yield (
            f"Estimated from one-minute averages until {timestamp(min(rebuilt.raw_from, end))}, "
            "as the samples are no longer kept. Shorter peaks do not show."
        )
    elif rebuilt.raw_from > end:
        yield "Estimated with no metric history: none is kept for this time."
    if restarts := recording.restarts:
        services = ", ".join(sorted({name.partition(".")[0] for _, name in restarts}))
        yield (
            f"Estimated as if no service had been down, but some started again ({services}), "
            f"the first at {timestamp(restarts[0][0])}."
        )
    elif rebuilt.silence:
        first, last = map(timestamp, rebuilt.silence)
        yield f"Estimated as if all services had run, but no sample came from {first} to {last}."
    for noun, what in _TROUBLES.items():
        if number := recording.troubles[noun]:
            yield f"Estimated as if all had gone well, but {count(number, noun)} {what}."
    if any(isinstance(cue.input, AnalysisReading) for cue in recording.cues):
        yield "Estimated with the recorded results of analyses, which were not measured again."


def _assumptions(
    recording: Recording, rebuilt: Rebuilt, watchers: Watchers, workloads: set[Name]
) -> Iterator[str]:
    if rebuilt.shared & watchers.names or (rebuilt.shared and "CPUUtilization" in watchers.names):
        yield (
            "Where the pods differ from the recorded ones, they share the recorded total evenly. "
            "Load that overloaded pods turned away is not known."
        )
    if names := sorted(rebuilt.replayed - rebuilt.shared):
        yield f"Replayed as recorded, whatever the number of pods: {', '.join(names)}."
    if names := sorted(watchers.names - rebuilt.heard - {"ready_pods"}):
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
