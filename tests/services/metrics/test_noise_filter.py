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
