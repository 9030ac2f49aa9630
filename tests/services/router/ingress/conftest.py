import pytest

from tests.services.router.ingress_site import running_site


@pytest.fixture
async def site(config, apps):
    """With the Services a, b and c, each in front of the app of that name."""
    async with running_site(config) as site:
        await site.apply(*(site.service(app.name, app.address) for app in apps))
        yield site
