"""Unchanged files give the recorded activities, though history was made on a busy machine.

There every commit, sample and reading is late by chance, and pods start at any point in a second.
"""

import asyncio
import random
from contextlib import contextmanager
from functools import partial

import pytest

from tests.services.replay.simulation.test_what_if import ask
from tests.support import documents as d
from tests.support.demand import spread
from tests.support.scene import START, Scene
from tidelog.services.replay.simulation.demand import CONCURRENCY, CPU, REQUESTS
from tidelog.services.replay.virtual.fake_host import PodBehavior
from tidelog.shared.backend import subjects
from tidelog.shared.messages.samples import EC2_NAMESPACE, Sample
from tidelog.shared.model.events.sizes import ScaleRequested
from tidelog.shared.model.log import codec
from tidelog.shared.model.scaling.metric_targets import Behavior, MetricTarget, Rate, ScalingRules
from tidelog.shared.model.workloads.group import Workload

WAVE = ((6, 1), (12, 4), (12, 7), (14, 2), (10, 6), (18, 1))
"""Seconds, and the pods that the load calls for."""
PACED = Behavior(ScalingRules(policies=(Rate("Pods", 2, 4),)), ScalingRules(5))
WEB = d.deployment(1, runs=d.template(requests={"cpu": "1"}))
GROUP = (d.launch_configuration(), d.auto_scaling_group(maximum=9, default_cooldown=2))
GROUP_CPU = {
    "metric_name": "CPUUtilization",
    "namespace": EC2_NAMESPACE,
    "dimensions": {"AutoScalingGroupName": "asg"},
    "evaluation_periods": 1,
}
ALARMS = (
    d.alarm("high", threshold=60, fires=["grow"], **GROUP_CPU),
    d.alarm("low", "<", 40, fires=["shrink"], **GROUP_CPU),
)
SET_UPS = {
    "cpu": (WEB, d.hpa(behavior=PACED)),
    "requests": (
        WEB,
        d.hpa(MetricTarget("Pods", REQUESTS.name, "AverageValue", 10), behavior=PACED),
    ),
    "queue": (WEB, d.hpa(MetricTarget("External", "load", "AverageValue", 10), behavior=PACED)),
    "tracking": (
        *GROUP,
        d.tracking_policy(
            "cpu", 50, tracking={"scale_in_cooldown": 4}, estimated_instance_warmup=2
        ),
    ),
    "simple": (*GROUP, *ALARMS, d.policy("grow", 1), d.policy("shrink", -1, cooldown=0)),
    "steps": (
        *GROUP,
        *ALARMS,
        d.step_policy("grow", (0, 50, 1), (50, None, 2), estimated_instance_warmup=2),
        d.step_policy("shrink", (None, 0, -1)),
    ),
}


def slow_down(owner, method, seconds):
    prompt = getattr(owner, method)

    async def slow(*arguments):
        await asyncio.sleep(seconds())
        return await prompt(*arguments)

    setattr(owner, method, slow)


def make_busy(scene, chance):
    def pod_behavior(pod):
        some = random.Random(pod.name).uniform
        return PodBehavior(
            starts_after=some(0.1, 1.5), ready_after=some(0, 1), stops_after=some(0.05, 1)
        )

    scene.add_host("a").pod_behavior = pod_behavior
    slow_down(scene.backend.log, "append", lambda: chance.uniform(0.002, 0.08))
    slow_down(scene.backend.bus, "publish", lambda: chance.uniform(0, 0.02))
    slow_down(scene.store.buffer, "end", lambda: chance.uniform(0, 0.12))


async def bear_the_wave(scene, chance):
    async def deliver(samples):
        # A pass is due 0.2 s after they are taken, and an alarm's reading 0.7 s after.
        await asyncio.sleep(chance.choice([0, 0, 0.2, 0.7]) + chance.uniform(-0.03, 0.05))
        await scene.backend.bus.publish(f"{subjects.SAMPLES}.test", codec.encode(samples))

    [workload] = [each for each in scene.world.all(Workload) if each.owner is None]
    async with asyncio.TaskGroup() as deliveries:
        for pods in (pods for seconds, pods in WAVE for _ in range(seconds)):
            await asyncio.sleep(1.5 - scene.now % 1)
            need = pods * chance.gauss(1, 0.05)
            load = {CPU: need / 2, REQUESTS: need * 10, CONCURRENCY: 0}
            samples = [*spread(scene.world, workload, load, scene.now)]
            deliveries.create_task(deliver([*samples, Sample("load", need * 10, time=scene.now)]))


@contextmanager
def after_the_wave(name):
    documents, chance = SET_UPS[name], random.Random(name)
    with Scene() as scene:
        make_busy(scene, chance)
        scene.apply(*documents, wait=0)
        scene.run(bear_the_wave(scene, chance))
        yield scene, documents


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 2, 3))])
@pytest.mark.parametrize("name", SET_UPS)
def test_the_same_actions_are_taken_at_the_same_times_for_the_same_reasons(name, seed):
    documents, chance = SET_UPS[name], random.Random(f"{name}{seed}")
    with Scene() as scene:
        make_busy(scene, chance)
        scene.run_for(chance.random())
        scene.apply(*documents, wait=0)
        scene.run(bear_the_wave(scene, chance))
        scene.run_for(0.5)
        for since in (None, START + chance.uniform(8, 30)):
            result = ask(scene, *documents, since=since)
            assert len(result.actual.activities) >= 3
            assert result.proposed.activities == result.actual.activities
            assert not result.estimated


@pytest.mark.parametrize("name", ["tracking", "simple"])
def test_a_start_between_a_reading_and_its_decision_neither_loses_nor_repeats_it(name):
    with after_the_wave(name) as (scene, documents):
        for asked in scene.times(ScaleRequested)[:4]:
            result = ask(scene, *documents, since=START + asked - 0.001)
            assert result.proposed.activities == result.actual.activities


@pytest.mark.parametrize("name", ["queue", "simple"])
def test_an_end_between_a_request_and_its_answer_makes_up_no_difference(name):
    with after_the_wave(name) as (scene, documents):
        requests = [e for e in scene.entries if isinstance(e.commit.events[0], ScaleRequested)]
        for until in (requests[0].position, requests[1].commit.now):
            result = ask(scene, *documents, until=until)
            assert result.proposed.activities == result.actual.activities != []
            assert not result.estimated


def test_passes_that_came_seconds_late_are_made_as_they_were_due(scene):
    documents = SET_UPS["queue"]
    scene.apply(*documents)
    scene.load(40, 12)
    slow_down(scene.store.buffer, "end", partial(next, iter([2.5]), 0))
    scene.load(10, 12)
    result = ask(scene, *documents)
    assert result.actual.activities[-1].new == 1
    assert result.proposed.activities == result.actual.activities


def test_a_log_that_has_just_stopped_ends_with_its_last_record(scene):
    documents = SET_UPS["queue"]
    scene.apply(*documents)
    scene.load(40, 12)
    at_once = ask(scene, *documents, live=False).actual.summary
    scene.run_for(20)
    assert ask(scene, *documents, live=False).actual.summary == at_once
    assert ask(scene, *documents).actual.summary.pod_hours > at_once.pod_hours
