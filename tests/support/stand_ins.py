"""Stand-ins for the public images that examples/shop names, made from Debian's packages.

Each is one commit rather than a Dockerfile, as some storage drivers take seconds for every layer.
"""

import json
import secrets

from tests.support import shop
from tests.support.docker import docker

_DATA = "/var/lib/postgresql/data"
_POSTGRES = """set -e
if [ ! -e $PGDATA/PG_VERSION ]; then
    printenv POSTGRES_PASSWORD >/tmp/password
    initdb --no-sync --auth-local=trust --auth-host=scram-sha-256 --pwfile=/tmp/password
    echo 'host all all all scram-sha-256' >>$PGDATA/pg_hba.conf
fi
exec postgres -c listen_addresses='*'
"""
_REDIS = 'exec "$@" --protected-mode no'
_RECIPES = {
    "python:3.13-slim": (
        "apt-get install -qq --no-install-recommends python3-venv && python3 -m venv /opt/python",
        "ENV PATH=/opt/python/bin:/usr/bin",
    ),
    "postgres:17": (
        f"install -d -m 700 -o postgres {_DATA}",
        "USER postgres",
        f"ENV PGDATA={_DATA}",
        f"VOLUME {_DATA}",
        f"CMD {json.dumps(['sh', '-c', _POSTGRES])}",
    ),
    "redis:8": (
        "rm -r /data",
        "WORKDIR /data",
        "VOLUME /data",
        f"ENTRYPOINT {json.dumps(['sh', '-c', _REDIS, '-'])}",
        'CMD ["redis-server"]',
    ),
}
"""A script to run as root, and then the Dockerfile instructions to apply."""


def build_stand_ins():
    """The name of each, by the public name. They are kept for next time."""
    names = {public: f"tidelog-test-{public.partition(':')[0]}:1" for public in _RECIPES}
    if missing := [public for public in names if not docker("images", "--quiet", names[public])]:
        shop.build_image()
    for public in missing:
        (script, *changes), container = _RECIPES[public], f"tidelog-test-{secrets.token_hex(4)}"
        try:
            docker("run", "--name", container, "--user=root", shop.IMAGE, "sh", "-c", script)
            docker("commit", *(f"--change={each}" for each in changes), container, names[public])
        finally:
            docker("rm", "--force", container)
    return names
