"""Seeded autoscalers under seeded traces give the same results with every pass made."""

import os
import random
from math import sin

import pytest

from tests.services.replay.simulation.test_simulate import ASG, GROUP, LOAD, WEB, run
from tests.support import documents as d
from tidelog.services.metrics.readings.autoscalers import AutoscalerReadings
from tidelog.shared.model.scaling.metric_targets import Behavior, MetricTarget, Rate, ScalingRules

SECONDS = 500
SEEDS = range(int(os.environ.get("TIDELOG_ROUNDS", "4")))

TRACES = {
    "smooth": lambda chance, value, _: value * chance.uniform(0.94, 1.05),
    "noisy": lambda chance, *_: chance.gauss(70, 14),
    "wave": lambda chance, _, time: 70 + 45 * sin(time / 110) + chance.random(),
    "on and off": lambda chance, value, _: chance.choice([0, 60, 66, value * 0.91, value * 1.108]),
}


def trace(kind, chance):
    time, value, gaps = 0, chance.uniform(40, 90), chance.choice([[60], [25], [2, 9.3, 31, 75]])
    while time < SECONDS:
        yield time, value
        time += chance.choice(gaps)
        value = TRACES[kind](chance, value, time)


def behavior(chance):
    def rules(*windows):
        rates = [(), (), (Rate("Pods", 2, 15),), (Rate("Percent", 30, 20), Rate("Pods", 1, 7))]
        tolerance = chance.choice([0, 0.02, 0.1])
        return ScalingRules(
            chance.choice(windows), policies=chance.choice(rates), tolerance=tolerance
        )

    return Behavior(rules(0, 0, 12), rules(0, 20, 90))


def cpu(chance):
    return MetricTarget("Resource", "cpu", "Utilization", chance.randint(50, 90))


def requests(chance):
    return MetricTarget("Pods", "requests_per_second", "AverageValue", chance.uniform(5, 9))


def hpa(chance, *metrics, subject=WEB, lowest=(1, 1, 7)):
    bounds = {"minimum": chance.choice(lowest), "maximum": chance.choice([12, 30])}
    web = d.deployment(8, runs=d.template(requests={"cpu": "1"}))
    return [web, d.service(), d.hpa(*metrics, behavior=behavior(chance), **bounds)], subject


def tracking(chance, *more):
    policy = d.tracking_policy(
        "cpu",
        chance.randint(60, 90),
        tracking={"scale_in_cooldown": chance.choice([10, 60])},
        estimated_instance_warmup=chance.choice([0, 25]),
    )
    return [*GROUP, policy, *more], ASG


SCALERS = {
    "cpu": lambda c: hpa(c, cpu(c)),
    "two metrics": lambda c: hpa(c, cpu(c), requests(c)),
    "asleep": lambda c: hpa(c, requests(c), lowest=[0]),
    "queue": lambda c: hpa(c, MetricTarget("External", "load", "AverageValue", 6), subject=LOAD),
    "value": lambda c: hpa(c, MetricTarget("External", "load", "Value", 62), subject=LOAD),
    "tracking": tracking,
    "peers": lambda c: tracking(
        c, d.tracking_policy("more", 75, tracking={"scale_in_cooldown": 30})
    ),
}


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.long] * bool(n)) for n in SEEDS]
)
@pytest.mark.parametrize("scaler", SCALERS)
def test_skipping_changes_no_result(scaler, seed):
    chance = random.Random(f"{scaler}{seed}")
    kind = [*TRACES][([*SCALERS].index(scaler) + seed) % len(TRACES)]
    (documents, subject), rows = SCALERS[scaler](chance), list(trace(kind, chance))
    delay = chance.choice([0.3, 5, 40])
    skipping = run(documents, rows, SECONDS, subject, delay=delay)
    assert skipping == run(documents, rows, SECONDS, subject, delay=delay, skips=False)


@pytest.mark.parametrize("kind", ["smooth", "noisy"])
def test_a_row_a_minute_takes_few_passes(kind, monkeypatch):
    passes, make = [], AutoscalerReadings.make_pass
    monkeypatch.setattr(AutoscalerReadings, "make_pass", lambda *a: passes.append(1) or make(*a))
    chance, value = random.Random(1), 70
    rows = [(60 * n, value := TRACES[kind](chance, value, 0)) for n in range(60)]
    web = d.deployment(10, runs=d.template(requests={"cpu": "1"}))
    assert run([web, d.hpa(maximum=30)], rows, 3600).activities
    assert len(passes) < 2 * len(rows)
