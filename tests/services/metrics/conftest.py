from tests.support.sources import bench  # noqa: F401 - a fixture
