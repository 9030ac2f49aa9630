"""HAProxy rules that keep a browser on one version of a Rollout. No I/O.

The cookie holds a bucket, and a bucket below the canary's share goes to the canary. It names no
version, so it can never hold a browser on one that has lost its traffic.
"""

from collections.abc import Iterator

from tidelog.services.router.routes import FULL_SHARE, Route

# FULL_SHARE over the golden ratio, with no factor in common with it. Its multiples spread
# consecutive browsers evenly over the buckets, so that any share is met closely.
_STRIDE = 618_033


def cookie_rules(route: Route) -> Iterator[str]:
    """Sets txn.bucket while the canary has a share. It needs txn.share and the request counter."""
    # Services can share a host name, and so a browser's cookies.
    cookie = f"tidelog-{route.service.uid}"
    yield "acl splitting var(txn.share) -m int gt 0"
    yield f"acl has_bucket req.cook({cookie}) -m reg ^[0-9]{{1,6}}$"
    yield f"http-request set-var(txn.bucket) req.cook_val({cookie}) if splitting has_bucket"
    # An old worker forwards to the new one, which sets the cookie.
    new = f"sc0_inc_gpc0,mul({_STRIDE}),mod({FULL_SHARE})"
    yield f"http-request set-var(txn.new_bucket) {new} if splitting !has_bucket !{{ stopping }}"
    yield "acl new_bucket var(txn.new_bucket) -m found"
    yield "http-request set-var(txn.bucket) var(txn.new_bucket) if new_bucket"
    value = f"{cookie}=%[var(txn.bucket)]; Path=/; HttpOnly; SameSite=Lax"
    yield f'http-response add-header Set-Cookie "{value}" if new_bucket'
