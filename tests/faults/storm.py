"""One seed: deploy something, let users and faults loose on it, stop, and see it come to rest.

A seed has only some of the faults, since a bug that needs calm between two mishaps is rarely met
when everything goes wrong at once.
"""

import random
from contextlib import suppress
from itertools import count
from unittest.mock import patch

from msgspec.structs import replace

from tests.faults import apps as catalogue
from tests.faults.invariants import SETTLES, Watcher, require
from tests.faults.network import Weather
from tests.faults.rest import check_the_record, unrest
from tests.faults.stage import Stage
from tests.support.documents import settings, version_of
from tests.support.snapshots import save
from tidelog.services.agent.driver import Usage
from tidelog.services.agent.meter import pod_samples
from tidelog.services.replay.virtual.fake_host import Fate
from tidelog.services.replay.virtual.harness import ROOMY_HOST
from tidelog.shared.messages.samples import Sample
from tidelog.shared.model.analysis.measurements import Scalar
from tidelog.shared.model.base import Number
from tidelog.shared.model.compute.host import Host
from tidelog.shared.model.compute.pod import Pod
from tidelog.shared.model.log import inputs
from tidelog.shared.runtime.client import NoAnswer, send_command

HOSTS = {"a": "east", "b": "west", "c": "east"}
FAULTS = (
    "crash",
    "pause",
    "cut_off",
    "outage",
    "second_copy",
    "lose_host",
    "jump_clock",
    "skew_clock",
    "upset_pod",
)
PATIENCE = 120
"""Seconds that it has to come to rest in."""

QUICK_SEEDS = 200
"""Those of `make test`. Their storms are short."""

_SHORT_STEPS = 16
_QUIET = 3
_IDLE, _BUSY = 2, 95
_PAIRS = [(shape, scaler) for scaler in catalogue.SCALERS for shape in catalogue.SHAPES]
"""Consecutive seeds go through every pairing of a workload and a scaler."""


def seeds_of(shape, scaler):
    return range(_PAIRS.index((shape, scaler)), 2**32, len(_PAIRS))


class Storm:
    def __init__(self, seed):
        self.seed, self.dice = seed, (dice := random.Random(seed))
        self.diary = []
        """What was done to it, each with the log's position at the time."""
        self.stage = Stage(dice, ask=self._measure, send=self._page)
        pairs = [_PAIRS[seed % len(_PAIRS)], *[dice.choice(_PAIRS)] * (dice.random() < 0.1)]
        self.apps = [catalogue.App(dice, f"app-{n}", *pair) for n, pair in enumerate(pairs)]
        self.faults = dice.sample(FAULTS, dice.randint(2, 5))
        self._watcher = Watcher(self.stage)
        self._raging, self._broken = False, catalogue.BROKEN_VERSIONS
        self._load, self._published = 50, 0
        self._repairs, self._commands, self._answers = [], [], []

    def run(self):
        ids = count(1)
        with (
            patch("secrets.token_hex", lambda _: f"{next(ids):x}"),
            self.stage.decoding_once(),
            self.stage.listening(self._watcher),
            self.stage,
        ):
            self._deploy()
            self._rage()
            self._mend()
            self._come_to_rest()
            check_the_record(self.stage, self._answers)

    def _deploy(self):
        for name in list(HOSTS)[: self.dice.choice([2, 2, 3])]:
            self.stage.add_host(name, replace(ROOMY_HOST, zone=HOSTS[name])).fate = self._fate
        self._insist(inputs.Apply, (settings(host_timeout=4, drain_timeout=5),))
        for app in self.apps:
            self._note(app)
            self._insist(inputs.Apply, app.documents)
        self._pass(self.dice.choice([0.05, 1.5, 1.5, 1.5]))

    def _rage(self):
        dice, stage = self.dice, self.stage
        self._raging = True
        stage.routers["edge"].longest_request = dice.choice([0, 0.3, 2])
        stage.network.weather = Weather(*(dice.choice([0, 0.03, 0.15]) for _ in range(4)))
        self._note(stage.network.weather)
        steps = dice.choice([20, 20, 20, 20, 60])
        for _ in range(_SHORT_STEPS if self.seed < QUICK_SEEDS else steps):
            roll = dice.random()
            if roll < 0.4:
                getattr(self, f"_{dice.choice(self.faults)}")()
            elif roll < 0.8:
                self._ask(*dice.choice(self.apps).command(stage.world))
            elif roll < 0.85:
                host = dice.choice(stage.world.all(Host))
                self._ask(inputs.Cordon, host.ref, dice.choice(["cordon", "drain", "uncordon"]))
            elif roll < 0.87:
                self._note("take a snapshot")
                stage.run(save(stage.backend, stage.entries))
            else:
                self._load = dice.choice([_IDLE, 50, 85, _BUSY, None])
                self._note(f"the load is {self._load}")
            self._pass(dice.choice([0.001, 0.02, 0.2, 0.5, 1, 2.5]))

    def _mend(self):
        """The faults stop, and the users put back what they have broken."""
        stage = self.stage
        self._note("the faults stop")
        self._raging, stage.network.weather = False, Weather()
        self._repairs = [(0, *repair) for _, *repair in self._repairs]
        for copy in stage.copies:
            copy.fuse = 0
        self._load = self.dice.choice([_IDLE, _BUSY])
        self._pass(0.01)
        while stage.network.in_flight or not all(task.done() for task in self._commands):
            self._pass(1)
        for host in stage.world.all(Host):
            self._insist(inputs.Cordon, host.ref, "uncordon")
        # Whatever the broken versions lacked is there now.
        self._broken = ()
        for host in stage.hosts.values():
            for pod in stage.world.pods_on(host.name):
                seen = host.pods.get(pod.uid)
                if seen and seen.phase == "Running" and not seen.ready and not pod.stop:
                    host.kill(pod)
        for app in self.apps:
            self._insist(inputs.Apply, app.lasting_documents)

    def _come_to_rest(self):
        stage, quiet = self.stage, 0
        for _ in range(PATIENCE):
            position = stage.world.position
            self._pass(1)
            quiet = quiet + 1 if stage.world.position == position else 0
            if quiet >= _QUIET and not any(unrest(stage, self.apps, self._load == _BUSY)):
                return
        problems = list(unrest(stage, self.apps, self._load == _BUSY))
        require(False, SETTLES, "; ".join(problems) or "the log keeps growing")

    def _pass(self, seconds):
        stage = self.stage
        end = stage.elapsed + seconds
        while stage.elapsed < end:
            due = [repair for repair in self._repairs if repair[0] <= stage.elapsed]
            for repair in due:
                self._repairs.remove(repair)
                self._note(repair[1])
                repair[2]()
            # As a supervisor would, but a host that is down has none.
            for service in stage.services:
                waits = any(words == f"start {service}" for _, words, _ in self._repairs)
                if not waits and not stage.copies_of(service):
                    stage.start(service)
            if stage.elapsed >= self._published:
                self._published = int(stage.elapsed) + 1
                self._publish()
            stage.run_for(min(end, self._published) - stage.elapsed)
            self._watcher.look_at_traffic()

    def _publish(self):
        stage, load = self.stage, self._load
        scalers = {app.scaler for app in self.apps}
        if load is None or scalers <= {"none", "schedule"}:
            return
        samples = [Sample("load", load)]
        for pod in stage.world.all(Pod) if scalers & {"tracking", "hpa"} else ():
            if pod.started:
                samples += pod_samples(stage.world, pod, Usage(load / 100, 2**20), stage.now)
        stage.publish(*samples)

    def _note(self, words):
        self.diary.append((self.stage.world.position, self.stage.elapsed, str(words)))

    def _later(self, words, repair, lengths=(0.1, 1, 3, 7)):
        self._repairs.append((self.stage.elapsed + self.dice.choice(lengths), words, repair))

    # Users, and the world outside.

    def _ask(self, kind, *fields):
        """They do not wait for one answer before they give the next command."""
        name, stage = f"command-{len(self._commands)}", self.stage
        command = kind(*fields, id=name, who="user", after=stage.world.position)
        about = [] if kind is inputs.Apply else fields
        self._note(f"{name}: {kind.__name__} {' '.join(map(str, about))}")

        async def send():
            with suppress(NoAnswer):
                self._answers.append((command, await send_command(stage.backend.bus, command)))
                return self._answers[-1][1]

        self._commands.append(stage.spawn(send()))
        return self._commands[-1]

    def _insist(self, kind, *fields):
        for _ in range(5):
            asked = self._ask(kind, *fields)
            self._pass(0.001)
            while not asked.done():
                self._pass(0.5)
            if answer := asked.result():
                require(not answer.errors, SETTLES, f"{kind.__name__} is refused: {answer.errors}")
                return
        require(False, SETTLES, f"{kind.__name__} gets no answer")

    def _fate(self, pod):
        version, luck = version_of(pod), int(pod.uid, 16)
        return Fate(
            starts_after=(0.05, 0.3, 1.2)[luck % 3],
            gets_ready=version not in self._broken,
            crashes=version == "crashing" and version in self._broken,
            stops_after=(0.05, 0.8)[luck % 2],
        )

    async def _measure(self, *_):
        return Scalar(Number(self._raging and self.dice.random() < 0.2))

    async def _page(self, _):
        return 503 if self._raging and self.dice.random() < 0.3 else 200

    # The faults.

    def _victim(self, what):
        # The two that decide most are the likeliest.
        busy = [
            c for c in self.stage.copies if c.service in {"group-manager", "rollout-controller"}
        ]
        copy = self.dice.choice(self.stage.copies + 2 * busy)
        self._note(f"{what} {copy.service}")
        return copy

    def _crash(self):
        copy = self._victim("crash")
        copy.fuse = self.dice.choice([0, 1, 2, 3, 4])
        if not copy.fuse:
            self.stage.crash(copy)
            self._later(f"start {copy.service}", lambda: None)

    def _pause(self):
        copy = self._victim("pause")
        copy.paused = True
        self._later(f"resume {copy.service}", lambda: self.stage.resume(copy))
        self._perhaps_stand_by(copy)

    def _cut_off(self, copy=None):
        copy = copy or self._perhaps_stand_by(self._victim("cut off"))
        copy.cut_off = True
        self._later(f"reconnect {copy.service}", lambda: setattr(copy, "cut_off", False))

    def _outage(self):
        self._note("NATS is down")
        for copy in self.stage.copies:
            self._cut_off(copy)

    def _second_copy(self):
        self._perhaps_stand_by(self._victim("double"), chance=1)

    def _perhaps_stand_by(self, copy, chance=0.5):
        """An agent or a router has a machine to itself, and so no standby."""
        alone = "." not in copy.service and len(self.stage.copies_of(copy.service)) < 2
        if alone and self.dice.random() < chance:
            self._note(f"a second {copy.service} starts")
            self.stage.start(copy.service)
        return copy

    def _lose_host(self):
        stage, name = self.stage, self.dice.choice(list(self.stage.hosts))
        host, reboots = stage.hosts[name], self.dice.random() < 0.5
        self._note(f"host {name} {'loses power' if reboots else 'falls silent'}")
        for copy in stage.copies_of(f"agent.{name}"):
            stage.crash(copy)
        for pod in stage.world.pods_on(name) if reboots else ():
            self._kill(host, pod)
        self._later(f"start agent.{name}", lambda: None, (3, 7, 10))

    def _jump_clock(self):
        seconds = self.dice.choice([-3600, -20, -2, 2, 20, 3600])
        self._note(f"all clocks jump by {seconds} s")
        self.stage.jump(seconds)

    def _skew_clock(self):
        skews, seconds = self.stage.network.skews, self.dice.choice([-3600, -10, -1, 1, 10, 3600])
        service = self._victim(f"move by {seconds} s the clock of").service
        skews[service] = seconds
        self._later(f"correct the clock of {service}", lambda: skews.pop(service, 0), (3, 7, 60))

    def _upset_pod(self):
        if pods := [pod for pod in self.stage.world.all(Pod) if pod.ready]:
            pod = self.dice.choice(pods)
            host = self.stage.hosts[pod.host]
            if self.dice.random() < 0.5:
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
