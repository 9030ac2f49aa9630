"""How long writes pause when PostgreSQL's pod is replaced, over its own stop and start.

The app is that of tests/e2e/test_whole_app.py, whose writer inserts through a connection pool. A
gap is the longest time between two acknowledged rows. Rounds alternate between an edit of the
Deployment and a delete of its pod. The baseline is `pg_ctl restart` inside one container of the
same image, so the time that Docker takes to stop and start containers counts against Tidelog.
"""

from itertools import pairwise
from statistics import median

from benchmarks.common import Figure, running_tidelog
from tests.support.docker import docker
from tests.support.shop import IMAGE, Shop, build_image

ROUNDS = 3
_RESTART = """
pg_ctl --silent --log /tmp/log start
start=$(date +%s.%N)
pg_ctl --silent --log /tmp/log restart
echo $start $(date +%s.%N)
"""


def measure():
    build_image()
    own = median(_own_restart() for _ in range(ROUNDS))
    with running_tidelog() as tidelog:
        shop = Shop(tidelog)
        try:
            shop.deploy()
            rounds = [
                (_gap(shop, shop.edit_database), _gap(shop, shop.delete_database_pod))
                for _ in range(ROUNDS)
            ]
            lost = shop.acknowledged().keys() - shop.stored()
        finally:
            shop.delete()
    yield Figure("PostgreSQL's own stop and start", own, "s")
    for what, gaps in zip(("an edit", "a deleted pod"), zip(*rounds, strict=True), strict=True):
        yield Figure(f"Median gap for {what}", median(gaps), "s")
        yield Figure("  The longest, less PostgreSQL's own", max(gaps) - own, "s", at_most=3)
    yield Figure("Acknowledged rows lost", len(lost), at_most=0)


def _own_restart():
    start, end = map(float, docker("run", "--rm", IMAGE, "sh", "-ec", _RESTART).split())
    return end - start


def _gap(shop, replace):
    pod = shop.pod("db")
    start = max(shop.acknowledged().values())
    replace()
    shop.wait_for_successor(pod)
    times = sorted(time for time in shop.acknowledged().values() if time >= start)
    return max(later - earlier for earlier, later in pairwise(times))
