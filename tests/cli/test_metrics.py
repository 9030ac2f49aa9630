import json
import sys
import time
from itertools import count

import pytest

from tests.support.manifests import alarm, resource
from tests.support.waiting import wait_for

APP = """
import http.server, os, time
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/stats" else 404)
        self.end_headers()
        self.wfile.write(b"# A long page.\\n" * 600)
        self.wfile.write(
            b'jobs{kind="a"} 3\\njobs{kind="b"} 4\\nhits_total %f\\n' % (100 * time.monotonic())
        )
http.server.HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Page).serve_forever()
"""


def scraped(name, path):
    annotations = {
        "prometheus.io/scrape": "true",
        "prometheus.io/port": "9100",
        "prometheus.io/path": path,
        "tidelog.io/scrape-interval": "1s",
    }
    container = {
        "name": "app",
        "command": [sys.executable, "-c", APP],
        "ports": [{"containerPort": 9100}],
    }
    template = {
        "metadata": {"labels": {"app": name}, "annotations": annotations},
        "spec": {"containers": [container]},
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return resource("Deployment", name, spec=spec)


@pytest.mark.long
def test_an_annotated_pod_is_scraped_and_its_trouble_is_shown(cli):
    cli.apply(scraped("web", "/stats"), scraped("lost", "/metrics"))

    def latest(name, *dimensions):
        given = (f"-d{each}" for each in (f"namespace={cli.namespace}", *dimensions))
        return cli.json("describe", "metric", name, *given)["datapoints"][-1]["values"]["Average"]

    hits = wait_for(lambda: cli.json("get", "metrics", "hits")["items"])
    (pod,) = {each["dimensions"].get("pod") for each in hits} - {None}
    assert latest("jobs", f"pod={pod}") == 7
    assert latest("jobs", "workload=Deployment/web", "kind=a") == 3
    assert 20 < latest("hits", "workload=Deployment/web") < 500

    metric = {
        "metric": {"name": "hits_per_second"},
        "target": {"type": "AverageValue", "averageValue": 10},
    }
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {
        "scaleTargetRef": target,
        "maxReplicas": 2,
        "metrics": [{"type": "Pods", "pods": metric}],
    }
    cli.apply(resource("HorizontalPodAutoscaler", spec=spec))
    wait_for(lambda: cli.json("get", "deploy/web")["spec"]["replicas"] == 2)

    wait_for(lambda: "status 404" in cli.out("describe", "pods", "-l", "app=lost"))
    assert "check prometheus.io/path" in cli.tidelog.run("status").stdout
    assert "disk_free" in cli.tidelog.run("get", "metrics").stdout


def test_a_series_is_listed_and_drawn(cli):
    where = ("--metric-namespace", cli.namespace, "-d", "queue=orders")
    for age, value in ((290, 80), (100, 20)):
        at = ("--time", str(time.time() - age), "--unit", "Count")
        cli.tidelog.run("publish", "Depth", str(value), *where, *at)
    _, row = cli.out("get", "metrics").splitlines()
    assert row.split()[:4] == [cli.namespace, "Depth", "queue=orders", "Count"]

    page = cli.out("describe", "metric/Depth", "--statistic", "p99")
    assert "20 (from 20 to 80)" in page
    assert [line.count("█") for line in page.splitlines() if "┤" in line] == [1, 2]
    assert "over 1,440 periods" in cli.error(
        "describe", "metric", "Depth", "--since=1h", "--period=1"
    )

    fields = {"metricName": "Depth", "namespace": cli.namespace, "period": 60, "threshold": 50}
    cli.apply(alarm(dimensions={"queue": "orders"}, **fields))
    assert "█" in next(
        line for line in cli.out("describe", "alarms").splitlines() if "threshold 50" in line
    )


@pytest.mark.long
def test_publish_fails_for_a_series_over_the_limit(tidelog):
    tidelog.run("publish", "hits", 1, "-d", "user=a")
    wait_for(lambda: tidelog.json("get", "metrics", "hits")["items"])
    tidelog.apply(json.dumps(resource("Settings", "tidelog", spec={"maxSeries": 1})))

    def publish(user):
        return tidelog.run("publish", "hits", 1, "-d", f"user={user}", check=False)

    users = count()
    wait_for(lambda: publish(next(users)).returncode == 1)
    refused = publish("b")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "'hits': a new series, over the limit of 1 live series" in refused.stderr
    assert "published" in publish("a").stdout
