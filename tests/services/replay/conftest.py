import pytest

from tests.support import documents as d


@pytest.fixture
def incident(scene):
    """An alarm grows a group, and a user shrinks it."""
    scene.apply(
        d.launch_configuration(), d.auto_scaling_group(), d.policy("up", 2), d.alarm(fires=["up"])
    )
    scene.load(90, 4)
    scene.run_for(10)
    scene.scale("asg/asg", 1)
    assert scene.sizes == [3, 1]
    return scene
