import pytest

from tests.support.api import serving
from tests.support.scene import Scene


@pytest.fixture
def scene():
    with Scene() as scene:
        scene.add_host("a")
        yield scene


@pytest.fixture
async def api():
    async with serving() as api:
        yield api
