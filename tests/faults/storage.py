"""A database in a fault run: a lone writer or a StatefulSet, and what must hold of its data."""

from collections import Counter

from msgspec.structs import replace

from tests.faults.apps import BROKEN_VERSIONS
from tests.faults.invariants import require
from tests.support import documents as d
from tests.support.storage import claim, running_on, stateful_set, writer
from tidelog.shared.model.base import Target
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.events.claims import ClaimDeleteRequested
from tidelog.shared.model.log import inputs
from tidelog.shared.model.storage.claim import Claim
from tidelog.shared.model.workloads.group import Resize, Workload
from tidelog.shared.model.workloads.stateful_set import StatefulSet

ONE_WRITER = "data has one writer"
DATA_KEPT = "no data is deleted or left behind"
NAMESPACE = "database"


class Database:
    """It takes part like an App."""

    namespace, scaler = NAMESPACE, "none"

    def __init__(self, rng):
        self.rng, self.version = rng, "v1"
        self.shape = rng.choice(["claim", "hostPath", "OrderedReady", "Parallel"])
        self._is_set = self.shape in {"OrderedReady", "Parallel"}
        self.target = Target("StatefulSet", "db") if self._is_set else Target("Deployment", "web")
        self._most = 3 if self._is_set else 1

    def __str__(self):
        return f"{NAMESPACE}: {self.target}, {self.shape}"

    @property
    def documents(self):
        if self._is_set:
            made = [stateful_set(self._most, self.version, pod_management_policy=self.shape)]
        elif self.shape == "claim":
            made = [claim(), d.deployment(1, runs=writer(self.version))]
        else:
            made = [d.deployment(1, runs=d.template(self.version, host_path=True))]
        return tuple(replace(each, namespace=NAMESPACE) for each in (*made, d.service()))

    lasting_documents = documents

    def workload(self, world):
        return world.find(Workload, NAMESPACE, self.target)

    def command(self, world):
        rng, workload = self.rng, self.workload(world)
        if workload is None or rng.random() < 0.3:
            self.version = rng.choice(["v1", "v2", "v3", rng.choice(BROKEN_VERSIONS)])
            return inputs.Apply, self.documents
        choices = [
            (inputs.Scale, workload.ref, Resize(rng.randint(0, self._most))),
            (rng.choice([inputs.Undo, inputs.Restart]), workload.ref),
            (inputs.Delete, (workload.ref,)),
        ]
        if pods := [pod for pod in world.all(Pod) if pod.namespace == NAMESPACE]:
            pod = rng.choice(pods)
            choices += [(inputs.Delete, (pod.ref,), False, rng.random() < 0.3)] * 3
            if self._is_set and (own := world.find(Claim, NAMESPACE, pod.uses()[0])):
                choices += [(inputs.Delete, (pod.ref, own.ref))]
        return rng.choice(choices)


class DataChecker:
    """Listens to the log, and looks at what the hosts really run and store."""

    def __init__(self, harness):
        self._harness = harness
        self._pods, self._claims, self._hosts, self._deleted = {}, {}, {}, set()

    def __call__(self, entry, changed):
        where, hosts = f"at #{entry.position}", self._harness.hosts
        for event in entry.commit.events:
            if isinstance(event, ClaimDeleteRequested):
                self._deleted.add(event.resource.uid)
        for each in changed:
            if isinstance(each, Pod) and each.namespace == NAMESPACE:
                self._pods[each.uid] = each
            elif isinstance(each, Claim) and each.location:
                self._claims[each.uid] = each
        for uid, each in self._claims.items():
            kept = uid in hosts[each.host].claims and uid in self._harness.world.resources
            require(kept or uid in self._deleted, DATA_KEPT, f"{where}, {each.ref} is gone")
        running = [self._pods[u] for h in hosts.values() for u in running_on(h) if u in self._pods]
        writers = Counter(map(_data_of, running))
        require(max(writers.values(), default=0) <= 1, ONE_WRITER, f"{where}, {writers} run")
        for pod in running:
            require(self._has_its_data(pod), DATA_KEPT, f"{where}, {pod.ref} runs without its data")

    def _has_its_data(self, pod):
        if not pod.uses():
            return self._hosts.setdefault(_data_of(pod), pod.host) == pod.host
        stored = self._harness.hosts[pod.host].claims & self._claims.keys()
        return any(self._claims[uid].name == _data_of(pod) for uid in stored)


def _data_of(pod):
    [volume] = pod.template.spec.volumes
    return volume.host_path.path if volume.host_path else volume.persistent_volume_claim.claim_name


def unconverged(world):
    for each in world.all(StatefulSet):
        found = {pod.name: d.version_of(pod) for pod in world.pods_of(each) if pod.ready}
        version = d.version_of(each.spec.template)
        if found != {f"db-{ordinal}": version for ordinal in range(each.size.desired)}:
            yield f"{each.ref} has {found} ready"
