import pytest

from tidelog.shared.runtime.liveness import BUSY_CPU_SECONDS, IDLE_CHECKS, Activity, Liveness


def checks_until_hung(cpu_a_check, *, on_disk=False, started=True, answers_every=0):
    liveness = Liveness()
    liveness.has_hung(Activity(100), answered=started)
    for check in range(1, 1000):
        activity = Activity(100 + check * cpu_a_check, on_disk)
        if liveness.has_hung(activity, answered=answers_every > 0 and check % answers_every == 0):
            return check
    return None


@pytest.mark.parametrize("started", [True, False])
def test_a_process_that_is_silent_and_idle_has_hung(started):
    assert checks_until_hung(0, started=started) == IDLE_CHECKS


def test_an_endless_loop_is_judged_by_the_processor_time_that_it_gets():
    assert checks_until_hung(1) == BUSY_CPU_SECONDS + 1
    assert checks_until_hung(0.125) == 8 * BUSY_CPU_SECONDS + 1


def test_a_slow_answer_a_slow_disk_and_a_long_start_are_no_hang():
    assert checks_until_hung(0, answers_every=IDLE_CHECKS) is None
    assert checks_until_hung(1, answers_every=50) is None
    assert checks_until_hung(0, on_disk=True) is None
    assert checks_until_hung(1, started=False) is None
