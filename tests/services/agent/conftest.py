import pytest

from tests.services.agent.bench import Bench
from tests.support.docker import clean_up_after
from tidelog.shared.backend.memory import memory_backend


@pytest.fixture
async def bench(request, tmp_path):
    bench = Bench(memory_backend(), tmp_path / "agent")
    await bench.start_agent()
    yield bench
    await bench.close()
    if request.node.get_closest_marker("docker"):
        clean_up_after(bench.config.directory)
