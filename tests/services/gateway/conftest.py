import pytest

from tests.support.api import serving


@pytest.fixture
async def api():
    async with serving() as api:
        yield api
