from tidelog.shared.runtime.tasks import run_together


async def test_running_nothing_together_returns_at_once():
    assert await run_together() is None
