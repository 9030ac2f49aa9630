"""The virtual-time harness, with the words that tests use."""

from collections import Counter, defaultdict

from tests.support.documents import version_of
from tidelog.services.agent.rules import RULES as AGENT
from tidelog.services.alarms.rules import RULES as ALARMS
from tidelog.services.group_manager.rules import RULES as GROUP_MANAGER
from tidelog.services.policy.rules import RULES as POLICY
from tidelog.services.registry.rules import RULES as REGISTRY
from tidelog.services.replay.harness import Harness
from tidelog.services.rollout_controller.rules import RULES as ROLLOUT_CONTROLLER
from tidelog.services.router.rules import RULES as ROUTER
from tidelog.shared.model.base import THIS_COMMIT, EventId, Resource
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.fold import fold
from tidelog.shared.model.inputs import Apply, Delete, Scale
from tidelog.shared.model.kinds import find_kind
from tidelog.shared.model.pods import Pod
from tidelog.shared.model.workloads import Group, Resize
from tidelog.shared.model.world import World
from tidelog.shared.rules import NO_RULES
from tidelog.shared.samples import Sample

START = 1_800_000_000
RULES = {
    "agent": AGENT,
    "alarms": ALARMS,
    "group-manager": GROUP_MANAGER,
    "metrics": NO_RULES,
    "policy": POLICY,
    "registry": REGISTRY,
    "rollout-controller": ROLLOUT_CONTROLLER,
    "router": ROUTER,
}


def assert_replays(entries):
    """Every commit, decided again on the world that it saw, gives the same events."""
    decided_on = defaultdict(list)
    for entry in entries:
        decided_on[entry.commit.seen].append(entry.commit)
    world = World()
    for entry in entries:
        for commit in decided_on[world.position]:
            rules = RULES[commit.writer.partition(".")[0]]
            assert tuple(rules.run(world, commit.input, commit.now).events) == commit.events
            assert all(event.words() for event in commit.events)
        for resource in fold(world, entry):
            assert_filed(world, resource.uid)
    return world


def assert_filed(world, uid):
    """A kind whose keys depend on more than `may_have_moved` looks at would be misfiled."""
    if resource := world.resources.get(uid):
        assert all(uid in world._index.get(key, ()) for key in resource.index_keys())  # noqa: SLF001


class Scene(Harness):
    def __init__(self, **options):
        super().__init__(START, **options)

    def __exit__(self, kind, *rest):
        faults = {name: runtime.health().faults for name, runtime in self.runtimes.items()}
        super().__exit__(kind, *rest)
        assert not any(faults.values())
        if kind is None:
            assert assert_replays(self.entries).resources == self.world.resources

    def do(self, kind, *fields, wait=1, **named):
        answer = self.command(kind, *fields, **named)
        assert not answer.errors
        self.run_for(wait)
        return answer

    def refusal(self, kind, *fields, **named):
        """The errors of a command that must change nothing."""
        position = self.world.position
        answer = self.command(kind, *fields, **named)
        assert answer.failure == "refused"
        assert self.world.position == position
        return "\n".join(f"{error.field}: {error.message}" for error in answer.errors)

    def apply(self, *documents, **named):
        return self.do(Apply, documents, **named)

    def scale(self, name, desired=None, wait=1, **bounds):
        return self.do(Scale, self.get(name).ref, Resize(desired, **bounds), wait=wait)

    def delete(self, *names, **named):
        return self.do(Delete, tuple(self.get(name).ref for name in names), **named)

    def load(self, value, seconds, every=1):
        for _ in range(round(seconds / every)):
            self.publish(Sample("load", value))
            self.run_for(every)

    def set_fate(self, fate):
        for host in self.hosts.values():
            host.fate = fate

    def kill_pod(self, pod):
        self.act(lambda: self.hosts[pod.host].kill(pod))

    def set_ready(self, *pods, ready=True):
        self.act(lambda: [self.hosts[pod.host].set_ready(pod, ready=ready) for pod in pods])

    def get(self, name):
        kind, _, name = name.partition("/")
        [found] = [r for r in self.all(kind) if r.name == name]
        return found

    def all(self, kind):
        return self.world.of_kind(Resource, find_kind(kind).name)

    @property
    def pods(self):
        """The active ones, oldest first."""
        return [pod for pod in self.world.all(Pod) if pod.active]

    def spread(self, field="host"):
        return Counter(getattr(pod, field) for pod in self.pods)

    @property
    def sets(self):
        """Each ReplicaSet's size, by the version that it runs."""
        return {version_of(g.spec.template): g.size.desired for g in self.world.all(Group)}

    def events(self, kind):
        return [event for e in self.entries for event in e.commit.events if isinstance(event, kind)]

    def times(self, kind):
        commits = (entry.commit for entry in self.entries)
        return [c.now - START for c in commits for event in c.events if isinstance(event, kind)]

    @property
    def sizes(self):
        return [event.new.desired for event in self.events(Scaled)]

    def why(self, resource):
        """The types of the events from the resource's latest back to a first cause, then that."""
        chain, cause = [], resource.because
        while isinstance(cause, EventId):
            position = cause.position
            event = self.entries[position - 1].commit.events[cause.index]
            chain.append(type(event).__name__)
            cause = event.cause
            if isinstance(cause, EventId) and cause.position == THIS_COMMIT:
                cause = EventId(position, cause.index)
        return [*chain, cause]
