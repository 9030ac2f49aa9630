"""One seed: deploy an app, inject random commands and faults, stop, and check that it converges.

A seed uses only some kinds of fault, since a bug that needs calm between two faults is rarely
found when everything goes wrong at once.
"""

import random
from contextlib import suppress
from itertools import count
from unittest.mock import patch

from msgspec.structs import replace

from tests.faults import apps as catalogue
from tests.faults import storage, vault
from tests.faults.certificates import Certificates
from tests.faults.convergence import check_log, unconverged
from tests.faults.evidence import EvidenceChecker, release_while_asleep
from tests.faults.faulty_harness import FaultyHarness
from tests.faults.ingresses import Ingresses
from tests.faults.invariants import SETTLES, InvariantChecker, require
from tests.faults.jobs import Batch
from tests.faults.lost_samples import LostSamples
from tests.faults.network import FaultRates
from tests.faults.pins import Pins
from tests.faults.problems import Problems
from tests.faults.refreshes import RefreshChecker
from tests.faults.releases import Releases
from tests.faults.supervision import Supervision
from tests.faults.tokens import Tokens
from tests.support.documents import settings, version_of
from tests.support.snapshots import save
from tidelog.services.agent.driver import Usage
from tidelog.services.agent.usage_metrics import pod_samples
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.services.replay.virtual.harness import ROOMY_HOST
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.analysis.measurements import Scalar
from tidelog.shared.model.base import Number
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log import inputs
from tidelog.shared.model.scaling.forecast import SCALE_IN_SECONDS
from tidelog.shared.runtime.client import NoAnswer, send_command

HOSTS = {"a": "east", "b": "west", "c": "east"}
FAULTS = (
    "crash",
    "pause",
    "hang",
    "cut_off",
    "outage",
    "second_instance",
    "lose_host",
    "jump_clock",
    "skew_clock",
    "fail_pod",
    "lose_samples",
    "release_asleep",
)
CONVERGENCE_SECONDS = 120
"""How long the system may take to converge once the faults stop."""

QUICK_SEEDS = 200
"""Those that the tests run. Their runs are short."""

_SHORT_STEPS = 16
_QUIET = 3
_IDLE, _BUSY = 2, 95
_PAIRS = [(shape, scaler) for scaler in catalogue.SCALERS for shape in catalogue.SHAPES]
"""Consecutive seeds go through every pairing of a workload and a scaler."""


def seeds_of(shape, scaler):
    return range(_PAIRS.index((shape, scaler)), 2**32, len(_PAIRS))


class FaultRun:
    def __init__(self, seed):
        self.seed, self.rng = seed, (rng := random.Random(seed))
        self.actions = []
        """The injected faults and commands, each with the log's position at the time."""
        self._problems = Problems(seed)
        self.harness = FaultyHarness(
            rng, ask=self._measure, send=self._webhook, problems=self._problems.is_on
        )
        pairs, second = [_PAIRS[seed % len(_PAIRS)]], rng.choice(_PAIRS)
        if rng.random() < 0.1:
            pairs.append(second)
        self.apps = [catalogue.App(rng, f"app-{n}", *pair) for n, pair in enumerate(pairs)]
        if seed % 5 == 1:
            self.apps.append(storage.Database(rng))
        self.faults = rng.sample(FAULTS, rng.randint(2, 5))
        self._batch = Batch(seed, self.harness)
        self._checker = InvariantChecker(self.harness)
        self._releases = Releases(seed, self._checker)
        self._ingresses, self._pins = Ingresses(seed, self.harness), Pins(seed, self.harness)
        self._tokens = Tokens(seed, self.harness)
        self._certificates = Certificates(seed, self._checker)
        self._lost_samples = LostSamples(self.harness, self.faults)
        self._supervision = Supervision(self.harness)
        self._is_injecting, self._broken = False, catalogue.BROKEN_VERSIONS
        self._load, self._published = 50, 0
        self._repairs, self._commands, self._answers = [], [], []

    def run(self):
        ids = count(1)
        with (
            patch("secrets.token_hex", lambda _: f"{next(ids):x}"),
            self.harness.decoding_once(),
            self.harness.listening(self._checker),
            self.harness.listening(self._batch),
            self.harness.listening(self._releases),
            self.harness.listening(self._ingresses),
            self.harness.listening(self._pins),
            self.harness.listening(self._tokens),
            self.harness.listening(self._certificates),
            self.harness.listening(self._problems),
            self.harness.listening(storage.DataChecker(self.harness)),
            self.harness.listening(EvidenceChecker(self._checker)),
            self.harness.listening(RefreshChecker(self._checker)),
            self.harness.listening(self._lost_samples.check),
            self.harness,
        ):
            self._deploy()
            self._inject_faults()
            self._stop_faults()
            self._await_convergence()
            if self._certificates.is_on:
                self._certificates.outwait_back_offs(self._send_with_retries)
                self._await_convergence()
            self._problems.check_received()
            self._ingresses.check_routes()
            check_log(self.harness, self._answers)
            vault.check_sweep(self.harness)

    def _deploy(self):
        for name in list(HOSTS)[: self.rng.choice([2, 2, 3])]:
            self.harness.add_host(
                name, replace(ROOMY_HOST, zone=HOSTS[name])
            ).pod_behavior = self._pod_behavior
        self._send_with_retries(inputs.Apply, (settings(host_timeout=4, drain_timeout=5),))
        if self._problems.is_on:
            self._send_with_retries(inputs.Apply, self._problems.documents)
        for app in self.apps:
            self._note(app)
            self._send_with_retries(inputs.Apply, app.documents)
        if self._batch.documents:
            self._send_with_retries(inputs.Apply, self._batch.documents)
        self._certificates.start_routers()
        for extra in (self._ingresses, self._pins, self._certificates):
            if extra.is_on:
                self._send_with_retries(inputs.Apply, extra.documents)
        if self._releases.is_on:
            self._send_with_retries(*self._releases.first_release())
            self._advance(14)
        self._advance(self.rng.choice([0.05, 1.5, 1.5, 1.5]))

    def _inject_faults(self):
        rng, harness = self.rng, self.harness
        self._is_injecting = True
        harness.routers["edge"].longest_request = rng.choice([0, 0.3, 2])
        harness.network.fault_rates = FaultRates(*(rng.choice([0, 0.03, 0.15]) for _ in range(4)))
        self._note(harness.network.fault_rates)
        extras = self._releases, self._ingresses, self._pins, self._tokens, self._certificates
        steps = rng.choice([20, 20, 20, 20, 60])
        for _ in range(_SHORT_STEPS if self.seed < QUICK_SEEDS else steps):
            self._batch.move_clocks(self._note, self._ask)
            for extra in extras:
                extra.act(self._ask)
            roll = rng.random()
            if roll < 0.4:
                getattr(self, f"_{rng.choice(self.faults)}")()
            elif roll < 0.8:
                self._ask(*rng.choice(self.apps).command(harness.world))
            elif roll < 0.85:
                host = rng.choice(harness.world.all(Host))
                self._ask(inputs.Cordon, host.ref, rng.choice(["cordon", "drain", "uncordon"]))
            elif roll < 0.87:
                self._note("take a snapshot")
                harness.run(save(harness.backend, harness.entries))
            else:
                self._load = rng.choice([_IDLE, 50, 85, _BUSY, None])
                self._note(f"the load is {self._load}")
            self._advance(rng.choice([0.001, 0.02, 0.2, 0.5, 1, 2.5]))

    def _stop_faults(self):
        """The faults stop, and the users put back what they have broken."""
        harness = self.harness
        self._note("the faults stop")
        self._is_injecting, harness.network.fault_rates = False, FaultRates()
        self._certificates.stop_failing()
        self._repairs = [(0, *repair) for _, *repair in self._repairs]
        for instance in harness.instances:
            instance.steps_until_crash = 0
        self._load = self.rng.choice([_IDLE, _BUSY])
        self._advance(0.01)
        while harness.network.in_flight or not all(task.done() for task in self._commands):
            self._advance(1)
        while any(instance.hung_at is not None for instance in harness.instances):
            self._advance(1)
        for host in harness.world.all(Host):
            self._send_with_retries(inputs.Cordon, host.ref, "uncordon")
        # Whatever the broken versions lacked is there now.
        self._broken = ()
        for host in harness.hosts.values():
            for pod in harness.world.pods_on(host.name):
                seen = host.pods.get(pod.uid)
                if seen and seen.phase == "Running" and not seen.ready and not pod.stop:
                    host.kill(pod)
        for app in self.apps:
            self._cancel_move(app)
            self._send_with_retries(inputs.Apply, app.lasting_documents)

    def _cancel_move(self, app):
        """Once a refresh has changed the spec, the file is refused while another moves it."""
        group = app.workload(self.harness.world)
        refresh = getattr(group, "refresh", None)
        if refresh and refresh.launch_template and len(group.refreshes) > 1:
            asked = self._ask(inputs.CancelRefresh, group.ref)
            while not asked.done():
                self._advance(0.5)

    def _await_convergence(self):
        harness, quiet = self.harness, 0
        # A forecast's margin narrows in steps as its history grows, and each has a scale-in window.
        # A metrics service that restarts after the clock went back meets the old samples again.
        behind = max(0, round(max(entry.commit.now for entry in harness.entries) - harness.now))
        forecasts = any(app.scaler == "forecast" for app in self.apps)
        window = 3 * SCALE_IN_SECONDS + behind if forecasts else 0
        for _ in range(CONVERGENCE_SECONDS + window):
            position = harness.world.position
            self._advance(1)
            quiet = quiet + 1 if harness.world.position == position else 0
            if quiet >= _QUIET and not any(self._unconverged()):
                return
        problems = list(self._unconverged())
        require(False, SETTLES, "; ".join(problems) or "the log keeps growing")

    def _unconverged(self):
        yield from unconverged(self.harness, self.apps, self._load == _BUSY)
        yield from self._certificates.unconverged()
        yield from self._problems.unconverged(self.harness.world, self.harness.now)

    def _advance(self, seconds):
        harness = self.harness
        end = harness.elapsed + seconds
        while harness.elapsed < end:
            due = [repair for repair in self._repairs if repair[0] <= harness.elapsed]
            for repair in due:
                self._repairs.remove(repair)
                self._note(repair[1])
                repair[2]()
            # As a supervisor would, but a host that is down has none.
            for service in harness.services:
                waits = any(words == f"start {service}" for _, words, _ in self._repairs)
                if not waits and not harness.instances_of(service):
                    harness.start(service)
            if harness.elapsed >= self._published:
                self._published = int(harness.elapsed) + 1
                self._publish()
                self._supervision.check()
            harness.run_for(min(end, self._published) - harness.elapsed)
            self._checker.look_at_traffic()

    def _publish(self):
        harness, load = self.harness, self._load
        scalers = {app.scaler for app in self.apps}
        if load is None or scalers <= {"none", "schedule"}:
            return
        if self._lost_samples.is_flooded:
            harness.run(self._lost_samples.overflow())
            return
        samples = [Sample("load", load)]
        for pod in harness.world.all(Pod) if scalers & {"tracking", "hpa", "forecast"} else ():
            if pod.started:
                samples += pod_samples(harness.world, pod, Usage(load / 100, 2**20), harness.now)
        harness.publish(*samples)

    def _note(self, words):
        self.actions.append((self.harness.world.position, self.harness.elapsed, str(words)))

    def _later(self, words, repair, lengths=(0.1, 1, 3, 7)):
        self._repairs.append((self.harness.elapsed + self.rng.choice(lengths), words, repair))

    # Users, and the world outside.

    def _ask(self, kind, *fields):
        """Send a command without waiting for its answer."""
        name, harness = f"command-{len(self._commands)}", self.harness
        command = kind(*fields, id=name, who="user", after=harness.world.position)
        about = [] if kind in {inputs.Apply, inputs.Deploy} else fields
        self._note(f"{name}: {kind.__name__} {' '.join(map(str, about))}")

        async def send():
            with suppress(NoAnswer):
                self._answers.append((command, await send_command(harness.backend.bus, command)))
                return self._answers[-1][1]

        self._commands.append(harness.spawn(send()))
        return self._commands[-1]

    def _send_with_retries(self, kind, *fields):
        for _ in range(5):
            asked = self._ask(kind, *fields)
            self._advance(0.001)
            while not asked.done():
                self._advance(0.5)
            if answer := asked.result():
                require(not answer.errors, SETTLES, f"{kind.__name__} is refused: {answer.errors}")
                return
        require(False, SETTLES, f"{kind.__name__} gets no answer")

    def _pod_behavior(self, pod):
        if pod.owner and pod.owner.kind == "Job":
            return self._batch.pod_behavior(pod)
        version, variation = version_of(pod), int(pod.uid, 16)
        return PodBehavior(
            starts_after=(0.05, 0.3, 1.2)[variation % 3],
            gets_ready=version not in self._broken,
            crashes=version == "crashing" and version in self._broken,
            stops_after=3 if pod.template.spec.writes_data else (0.05, 0.8)[variation % 2],
        )

    async def _measure(self, *_):
        return Scalar(Number(self._is_injecting and self.rng.random() < 0.2))

    async def _webhook(self, post):
        if self._is_injecting and self.rng.random() < 0.3:
            return 503
        self._problems.receive(post)
        return 200

    # The faults.

    def _pick_instance(self, what):
        # The two that decide most are the likeliest.
        busy = [
            c
            for c in self.harness.instances
            if c.service in {"group-manager", "rollout-controller"}
        ]
        instance = self.rng.choice(self.harness.instances + 2 * busy)
        self._note(f"{what} {instance.service}")
        return instance

    def _crash(self):
        instance = self._pick_instance("crash")
        instance.steps_until_crash = self.rng.choice([0, 1, 2, 3, 4])
        if not instance.steps_until_crash:
            self.harness.crash(instance)
            self._later(f"start {instance.service}", lambda: None)

    def _pause(self):
        instance = self._pick_instance("pause")
        instance.paused = True
        self._later(f"resume {instance.service}", lambda: self.harness.resume(instance))
        self._maybe_start_standby(instance)

    def _hang(self):
        instance = self._pick_instance("hang")
        if instance.hung_at is None:
            instance.paused, instance.hung_at = True, self.harness.elapsed
        self._maybe_start_standby(instance)

    def _cut_off(self, instance=None):
        instance = instance or self._maybe_start_standby(self._pick_instance("cut off"))
        instance.cut_off = True
        self._later(f"reconnect {instance.service}", lambda: setattr(instance, "cut_off", False))

    def _outage(self):
        self._note("NATS is down")
        for instance in self.harness.instances:
            self._cut_off(instance)

    def _second_instance(self):
        self._maybe_start_standby(self._pick_instance("double"), chance=1)

    def _maybe_start_standby(self, instance, chance=0.5):
        """An agent or a router has a machine to itself, and so no standby."""
        alone = "." not in instance.service and len(self.harness.instances_of(instance.service)) < 2
        if alone and self.rng.random() < chance:
            self._note(f"a second {instance.service} starts")
            self.harness.start(instance.service)
        return instance

    def _lose_host(self):
        harness, name = self.harness, self.rng.choice(list(self.harness.hosts))
        host, reboots = harness.hosts[name], self.rng.random() < 0.5
        self._note(f"host {name} {'loses power' if reboots else 'falls silent'}")
        for instance in harness.instances_of(f"agent.{name}"):
            harness.crash(instance)
        for pod in harness.world.pods_on(name) if reboots else ():
            self._kill(host, pod)
        self._later(f"start agent.{name}", lambda: None, (3, 7, 10))

    def _jump_clock(self):
        seconds = self.rng.choice([-3600, -20, -2, 2, 20, 3600])
        self._note(f"all clocks jump by {seconds} s")
        self.harness.jump(seconds)

    def _skew_clock(self):
        skews, seconds = self.harness.network.skews, self.rng.choice([-3600, -10, -1, 1, 10, 3600])
        service = self._pick_instance(f"move by {seconds} s the clock of").service
        skews[service] = seconds
        self._later(f"correct the clock of {service}", lambda: skews.pop(service, 0), (3, 7, 60))

    def _release_asleep(self):
        self._load = None
        for command in release_while_asleep(
            self.rng, self.rng.choice(self.apps), self.harness.world
        ):
            self._ask(*command)
            self._advance(self.rng.choice([0.02, 1]))

    def _lose_samples(self):
        self._note("the ingest buffer overflows")
        lost = self._lost_samples
        self.harness.run(lost.overflow())
        lost.is_flooded = True
        self._later("the flood ends", lambda: setattr(lost, "is_flooded", False))

    def _fail_pod(self):
        if pods := [pod for pod in self.harness.world.all(Pod) if pod.ready]:
            pod = self.rng.choice(pods)
            host = self.harness.hosts[pod.host]
            if self.rng.random() < 0.5:
                self._note(f"kill {pod.ref}")
                self._kill(host, pod)
            else:
                self._note(f"{pod.ref} fails its probe")
                self._set_ready(host, pod, ready=False)
                self._later(f"{pod.ref} recovers", lambda: self._set_ready(host, pod, ready=True))

    def _kill(self, host, pod):
        if _is_running(host, pod):
            host.kill(pod)

    def _set_ready(self, host, pod, ready):
        if _is_running(host, pod):
            host.set_ready(pod, ready=ready)


def _is_running(host, pod):
    seen = host.pods.get(pod.uid)
    return seen and not seen.stopped and any(each.running for each in seen.containers.values())
