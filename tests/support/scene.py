"""The virtual-time harness, with the words that tests use."""

import random
from collections import Counter
from contextlib import closing

from tests.support.documents import version_of
from tests.support.snapshots import assert_snapshot_serves
from tidelog.services.replay.verify import verify
from tidelog.services.replay.virtual.event_loop import VirtualLoop
from tidelog.services.replay.virtual.harness import Harness
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.base import THIS_COMMIT, EventId, Resource
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.sizes import Scaled
from tidelog.shared.model.kinds import find_kind
from tidelog.shared.model.log.inputs import Apply, Delete, Scale
from tidelog.shared.model.workloads.group import Group, Resize

START = 1_800_000_000


def assert_replays(entries):
    """Every commit, decided again on the world that it saw, gives the same events."""
    verdict = verify(lambda: entries, assert_filed)
    assert not verdict.damage
    for mismatch in verdict.mismatches:
        assert (mismatch.error, tuple(mismatch.events)) == ("", mismatch.entry.commit.events)
    assert verdict.passed
    assert all(event.words() for entry in entries for event in entry.commit.events)
    return verdict.world


def assert_filed(world, changed):
    """A kind whose keys depend on more than `index_keys_may_differ` checks is indexed wrongly."""
    for resource in filter(None, (world.resources.get(each.uid) for each in changed)):
        filed = (world._index.get(key, ()) for key in resource.index_keys())  # noqa: SLF001
        assert all(resource.uid in uids for uids in filed)


class Scene(Harness):
    def __init__(self, **options):
        super().__init__(START, **options)

    def __exit__(self, kind, *rest):
        faults = {name: runtime.health().faults for name, runtime in self.runtimes.items()}
        super().__exit__(kind, *rest)
        assert not any(faults.values())
        if kind is None:
            assert assert_replays(self.entries).resources == self.world.resources
            cut = random.Random(len(self.entries)).randint(1, len(self.entries))
            with closing(VirtualLoop()) as loop:
                loop.run_until_complete(assert_snapshot_serves(self.backend, self.entries, cut))

    def do(self, kind, *fields, wait=1, **named):
        answer = self.command(kind, *fields, **named)
        assert not answer.errors, answer.errors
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

    def set_fate(self, pod_behavior):
        for host in self.hosts.values():
            host.pod_behavior = pod_behavior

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
