"""`no_drops` through HTTPS on an Ingress, and with certificates and routes changing too.

The app, the load and the changes are the same, with fewer requests for each change.
"""

from benchmarks import no_drops
from benchmarks.https import SNI, ingress, serve_https, tidelog_for_ingresses, tls_secret
from tests.support.ingress import key_pair
from tests.support.waiting import wait_for

REQUESTS = 200_000


def certificates_and_routes(app):
    def expiry():
        return app.tidelog.json("get", "ing", "web")["status"]["certificates"][0]["notAfter"]

    for number in range(3):
        before = expiry()
        app.tidelog.apply(tls_secret(key_pair(SNI, days=40 + number)))
        app.tidelog.apply(ingress({f"extra-{number}.test": app.name}, name="extra"))
        wait_for(lambda old=before: expiry() != old)


def measure():
    changes = [
        *no_drops.CHANGES,
        ("New certificates and routes", "canary", certificates_and_routes),
    ]
    with tidelog_for_ingresses() as tidelog:
        apps = no_drops.start_apps(tidelog)
        port = serve_https(tidelog, {f"{name}.test": name for name in apps})
        for name, app in apps.items():
            app.load_url, app.load_flags = f"https://{SNI}:{port}", [f"--header=Host: {name}.test"]
        yield from no_drops.count_failures(tidelog, apps, changes, REQUESTS)
