"""The story's chapter in which a certificate is refused, issued and renewed."""

from tests.support.acme import FakeAuthority, apply_site, start_ordering
from tidelog.services.router.acme.client import AcmeError


def certificates(scene):
    authority = FakeAuthority(scene, AcmeError("rateLimited: wait", refused=True, retry_after=61))
    authority.lifetime = 15
    start_ordering(scene, authority)
    apply_site(scene, "acme.example", name="acme")
    scene.run_for(82)
    scene.kill("orderer.edge")
