import random

import pytest

from tidelog.services.metrics.readings.noise_filter import NoiseFilter


def least_sure_of(values):
    """After each second, the lowest that the load could be."""
    noise_filter = NoiseFilter()
    for value in values:
        noise_filter.add((value,))
        [estimate], noise_margin = noise_filter.estimate()
        yield estimate * (1 - noise_margin)


@pytest.mark.parametrize("part", [0.05, 0.5, 1])
@pytest.mark.parametrize("before", [0, 1])
def test_a_step_is_beyond_doubt_by_its_third_second(before, part):
    *_, last = least_sure_of([before] * 30 + [before + part * (2 - before), 2, 2])
    assert last == pytest.approx(1.5)


@pytest.mark.parametrize("seed", range(10))
def test_noise_is_not_taken_for_a_rise(seed):
    chance = random.Random(seed)
    assert max(least_sure_of(chance.uniform(0.6, 1.4) for _ in range(600))) <= 1.1


def test_a_ramp_is_followed_closely():
    *_, last = least_sure_of(1 + second / 10 for second in range(31))
    assert last > 0.7 * 4


def test_a_queue_that_has_drained_reads_as_empty_within_ten_seconds():
    for before in ([9, 14, 6, 11, 5, 3], [50] * 20, []):
        noise_filter = NoiseFilter()
        for depth in before + [0] * 10:
            noise_filter.add((depth,))
        assert noise_filter.estimate()[0] == (0,)


@pytest.mark.parametrize("seed", range(60))
def test_repeating_is_adding_and_stays_within_the_bounds(seed):
    chance, fast, slow, value = random.Random(seed), NoiseFilter(), NoiseFilter(), 10
    for _ in range(6):
        value *= chance.choice([0.5, 0.9, 0.97, 1.05, 1.108, 1.12, 2])
        for each in (fast, slow):
            each.add((value, value))
        bounds, seconds = fast.bounds(), chance.choice([0, 1, 2, 7, 59, 80])
        fast.repeat(seconds)
        for _ in range(seconds):
            slow.add((value, value))
            (estimate, _), noise_margin = slow.estimate()
            if bounds:
                assert bounds.lowest[0] - 1e-9 <= estimate <= bounds.highest[0] + 1e-9
                assert noise_margin <= bounds.noise_margin
        assert fast.estimate() == slow.estimate()
