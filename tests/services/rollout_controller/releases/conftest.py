import pytest

from tests.services.rollout_controller.releases.observations import V1
from tests.support.stack_releases import deploy, fates, phases, running, shop


@pytest.fixture
def fresh(scene):
    fates(scene)
    return scene


@pytest.fixture
def live(fresh):
    deploy(fresh, shop(), wait=15)
    assert (phases(fresh), running(fresh)) == (["Succeeded"], V1)
    return fresh
