import pytest

from tests.support.scene import Scene


@pytest.fixture
def hostless():
    with Scene() as scene:
        yield scene


@pytest.fixture
def scene(hostless):
    hostless.add_host("a")
    return hostless
