import pytest

from tests.support.problems import OnCall


@pytest.fixture
def scene():
    with OnCall() as scene:
        yield scene
