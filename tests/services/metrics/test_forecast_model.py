"""The forecast's arithmetic, on minutes of made-up load."""

import random
from datetime import UTC, datetime
from math import ceil, isfinite, pi, sin

import pytest

from tidelog.services.metrics.forecasting.level import Level
from tidelog.services.metrics.forecasting.margins import Margins
from tidelog.services.metrics.forecasting.model import Model

DAY = 1440


def taught(loads, first=0, zone="UTC"):
    model = Model(zone)
    for minute, load in enumerate(loads, first):
        model.learn(minute, load, 120)
    return model


def test_a_new_model_expects_the_present_load():
    assert Model("UTC").predict(0, 7.5, 120).expected == 7.5


def test_it_learns_that_a_trend_goes_on():
    def wave(minute):
        return 20 + 15 * sin(2 * pi * minute / 180)

    model = taught(map(wave, range(720)))
    prediction = model.predict(720, wave(720), 120)
    assert prediction.expected == pytest.approx(wave(722), abs=0.2)
    assert (wave(722) - wave(720) > 1, model.cause_of(prediction)) == (True, "trend")


def test_it_learns_that_noise_returns_to_its_average():
    chance = random.Random(1)
    model = taught(chance.gauss(10, 1) for _ in range(600))
    prediction = model.predict(600, 14, 120)
    assert prediction.expected < 11.5
    assert model.cause_of(prediction) == "average"


def test_the_daily_pattern_follows_its_zones_clock_into_summer_time():
    first = int(datetime(2026, 3, 26, tzinfo=UTC).timestamp()) // 60
    # Work starts at 9:00 in Berlin, which from the fourth day is 7:00 in UTC.
    loads = [5 + 20 * (480 <= minute % DAY < 1000) for minute in range(3 * DAY)] + [5] * 418
    expected = {
        zone: taught(loads, first, zone).predict(first + len(loads), 5, 120).expected
        for zone in ("UTC", "Europe/Berlin")
    }
    assert expected["UTC"] < 5.5
    assert expected["Europe/Berlin"] > 6


def test_after_a_long_gap_the_old_averages_count_for_nothing():
    chance = random.Random(1)
    model = taught(chance.gauss(10, 1) for _ in range(300))
    assert model.predict(303, 30, 120).expected < 20
    assert model.predict(400, 30, 120).expected == 30


@pytest.mark.parametrize("objective", [0.01, 0.05])
def test_the_margin_keeps_the_time_short_near_the_objective(objective):
    chance, model, sizes, kept, short = random.Random(2), Model("UTC"), [99] * 2, [], 0
    for minute in range(3 * DAY):
        load = chance.gauss(30, 4)
        now, (factor, _) = model.predict(minute, load, 120), model.margins.factor(objective)
        wanted = max(load, now.expected + factor * now.error)
        kept.append(ceil(wanted + 1.5 * now.error))
        sizes.append(max(ceil(wanted), min(sizes[-1], max(kept[-3:]))))
        short += min(sizes[-3:]) < load
        model.learn(minute, load, 120)
    assert 0.2 * objective < short / (3 * DAY) < 1.3 * objective


def test_bursts_that_no_margin_covers_put_the_objective_out_of_reach():
    margins = Margins()
    for minute in range(300):
        load = 1 if minute % 10 else 100
        margins.backtest(load, load, 1, 120)
    assert margins.factor(0.01) == (24, False)


def test_a_start_delay_within_a_minute_is_short_for_only_that_part_of_it():
    def is_in_reach(start_delay):
        margins = Margins()
        for minute in range(2000):
            load = 1 if minute % 25 else 100
            margins.backtest(load, load, 1, start_delay)
        return margins.factor(0.01)[1]

    assert [is_in_reach(seconds) for seconds in (0, 10, 30)] == [True, True, False]


@pytest.mark.parametrize("seed", range(5))
def test_any_loads_minutes_and_delays_give_finite_forecasts(seed):
    chance, model, minute = random.Random(seed), Model("Australia/Lord_Howe"), 10**6
    for _ in range(500):
        minute += chance.choice([1] * 20 + [0, 3, -2, -5000, 5000])
        load, delay = chance.choice([0, 1e-4, 3, 1e6]), chance.choice([0, 61, 3600])
        prediction = model.predict(minute, load, delay)
        assert isfinite(prediction.expected + prediction.error)
        assert prediction.expected >= 0 < prediction.error
        model.learn(minute, load, delay)


def level_of(loads):
    level = Level()
    for load in loads:
        level.add(load)
    return level


def test_a_step_of_any_size_counts_by_its_second_sample_and_a_spike_does_not():
    assert [level_of([10] * 30 + [10.2] * n).value for n in (1, 2)] == [10, 10.2]
    assert level_of([10] * 59 + [40]).value == 10
    assert level_of([10] * 59 + [40, 10]).value == 10.5


def test_repeating_a_load_is_the_same_as_adding_it():
    chance, one, other = random.Random(1), Level(), Level()
    for _ in range(200):
        load, seconds = chance.choice([0, 5, 5.1, 9]), chance.choice([1, 2, 7, 100])
        one.repeat(load, seconds)
        for _ in range(seconds):
            other.add(load)
        assert vars(one) == vars(other)
