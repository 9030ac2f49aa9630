"""`tidelog verify`: reruns the current rules for every commit, on the world that its writer saw."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tidelog.services.agent import rules as agent
from tidelog.services.alarms import rules as alarms
from tidelog.services.group_manager import rules as group_manager
from tidelog.services.policy import rules as policy
from tidelog.services.registry import rules as registry
from tidelog.services.rollout_controller import rules as rollout_controller
from tidelog.services.router import rules as router
from tidelog.shared.model.base import Resource
from tidelog.shared.model.events import AnyEvent
from tidelog.shared.model.fold import fold
from tidelog.shared.model.log import codec
from tidelog.shared.model.log.answers import Answer
from tidelog.shared.model.log.commit import Damaged, Entry
from tidelog.shared.model.log.inputs import SetAside, TakeOver, Unreadable
from tidelog.shared.model.world import World
from tidelog.shared.rules.decision import NO_RULES
from tidelog.shared.version import VERSION

RULES = {
    "agent": agent.RULES,
    "alarms": alarms.RULES,
    "group-manager": group_manager.RULES,
    "metrics": NO_RULES,
    "policy": policy.RULES,
    "registry": registry.RULES,
    "rollout-controller": rollout_controller.RULES,
    "router": router.RULES,
}
"""By the first word of a writer's name."""

MISMATCHES_KEPT = 20
WINDOW_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Mismatch:
    entry: Entry
    events: Sequence[AnyEvent] = ()
    """What today's rules decide."""
    answer: Answer | None = None
    error: str = ""
    """What they raise instead."""
    rule_changed: bool = False
    """Whether an upgrade explains it: its writer took over as another version, which decided it."""

    @property
    def by_other_version(self) -> bool:
        return self.entry.commit.code != VERSION


@dataclass
class Verdict:
    world: World = field(default_factory=World)
    """The state after the last undamaged commit."""
    events: int = 0
    versions: Counter[str] = field(default_factory=Counter)
    """How many commits each version of Tidelog decided."""
    differing: Counter[str] = field(default_factory=Counter)
    """How many of those the current rules decide differently."""
    mismatches: list[Mismatch] = field(default_factory=list)
    """The first few, starting with those that no changed rule explains."""
    relabelled: set[int] = field(default_factory=set)
    """The positions of commits that name another version than their writer took over with."""
    damage: Damaged | None = None
    set_aside: list[Unreadable] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(each.rule_changed for each in self.mismatches) and not self.damage


def verify(
    read: Callable[[], Iterable[Entry]],
    watch: Callable[[World, list[Resource]], None] = lambda _world, _changed: None,
) -> Verdict:
    """Check a log, which `read` gives from its start. `watch` sees the result of each fold.

    A commit lands some way after the position that it had seen, so the world here trails the
    reading by a window. The rare commit that is later still is decided in a second reading.
    A writer has one commit in flight at a time, so it has at most one such in each window.
    """
    verdict = Verdict()
    world = verdict.world
    waiting: dict[int, list[Entry]] = defaultdict(list)
    try:
        for entry in _read_ahead(_check_versions(read(), verdict), waiting):
            _decide_again(world, waiting, verdict)
            watch(world, _fold(world, entry))
            verdict.events += len(entry.commit.events)
            if isinstance(given := entry.commit.input, SetAside):
                verdict.set_aside += (r for r in given.records if r.position == entry.position)
            else:
                verdict.versions[entry.commit.code] += 1
    except Damaged as damage:
        verdict.damage = damage
    if late := [seen for seen in waiting if 0 <= seen < world.position]:
        again, last = World(), max(late)
        for entry in read():
            _decide_again(again, waiting, verdict)
            if again.position == last:
                break
            fold(again, entry)
    return verdict


def _check_versions(entries: Iterable[Entry], verdict: Verdict) -> Iterator[Entry]:
    """A writer's version changes only when another process takes over."""
    running: dict[str, str] = {}
    for entry in entries:
        commit = entry.commit
        if isinstance(commit.input, TakeOver):
            running[commit.writer] = commit.code
        elif commit.code != running.get(commit.writer):
            verdict.relabelled.add(entry.position)
        yield entry


def _read_ahead(entries: Iterable[Entry], waiting: dict[int, list[Entry]]) -> Iterator[Entry]:
    """Yield the entries a window late, having indexed each by the position that it saw."""
    window: deque[Entry] = deque()
    size = 0
    try:
        for entry in entries:
            waiting[entry.commit.seen].append(entry)
            window.append(entry)
            size += len(entry.body)
            while size > WINDOW_BYTES:
                size -= len(window[0].body)
                yield window.popleft()
    except Damaged:
        yield from window
        raise
    yield from window


def _fold(world: World, entry: Entry) -> list[Resource]:
    if not entry.commit.previous <= entry.commit.seen < entry.position:
        raise Damaged(entry.position, f"it cannot have seen position {entry.commit.seen}")
    return fold(world, entry)


def _decide_again(world: World, waiting: dict[int, list[Entry]], verdict: Verdict) -> None:
    for entry in waiting.pop(world.position, ()):
        if mismatch := _compare(world, entry):
            verdict.differing[entry.commit.code] += 1
            changed = mismatch.by_other_version and entry.position not in verdict.relabelled
            verdict.mismatches.append(replace(mismatch, rule_changed=changed))
            verdict.mismatches.sort(key=lambda each: (each.rule_changed, each.entry.position))
            del verdict.mismatches[MISMATCHES_KEPT:]


def _compare(world: World, entry: Entry) -> Mismatch | None:
    commit = entry.commit
    if isinstance(commit.input, SetAside):
        return None  # A user's repair, which no rule decided.
    rules = RULES.get(commit.writer.partition(".")[0])
    if rules is None:
        return Mismatch(entry, error=f"there is no service {commit.writer}")
    try:
        decision = rules.run(world, commit.input, commit.now)
    except Exception as error:  # noqa: BLE001 - a refusal or a fault is a result like any other
        return Mismatch(entry, error=f"{type(error).__name__}: {error}")
    recorded, today = (commit.events, commit.answer), (tuple(decision.events), decision.answer)
    # NaN equals nothing, not even itself, but it is always written the same.
    if recorded == today or codec.plain(recorded) == codec.plain(today):
        return None
    return Mismatch(entry, *today)
