"""Tidelog's own clients reach a Service by name. No Docker is needed."""

import json
import sys

import pytest

from tests.support import names
from tests.support.analysis import metric
from tests.support.manifests import resource
from tests.support.waiting import wait_for

pytestmark = pytest.mark.long

# It answers as Prometheus would, and prints each request's Host header and path.
SERVER = """
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        print(self.headers["Host"] + self.path.partition("?")[0], flush=True)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"status":"success","data":{"resultType":"scalar","result":[1,"7"]}}')
    do_POST = do_GET
http.server.HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()
"""


def test_a_metric_source_a_webhook_and_an_analysis_name_a_service(tidelog, haproxy_program):
    def rollout(version):
        made = names.process_app("shop") | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
        steps = [{"analysis": {"templates": [{"templateName": "check"}]}}]
        made["spec"]["strategy"] = {"canary": {"steps": steps}}
        made["spec"]["template"]["metadata"]["annotations"] = {"version": version}
        return json.dumps(made)

    server = names.process_app("api")
    server["spec"]["template"]["spec"]["containers"][0]["command"] = [sys.executable, "-c", SERVER]
    names.deploy(tidelog, server, names.service("api", port=9090))
    source = {"prometheus": {"address": "http://api:9090", "query": "up"}, "interval": "1s"}
    alarm = {
        "metricName": "seven",
        "statistic": "Average",
        "period": 10,
        "evaluationPeriods": 1,
        "threshold": 100,
        "comparisonOperator": "GreaterThanThreshold",
        "alarmActions": [{"webhook": {"url": "http://api.default:9090/hook"}}],
    }
    check = metric("web", {"web": {"url": "http://api.default.svc.cluster.local:9090/check"}})
    resources = [
        resource("MetricSource", "seven", spec=source),
        resource("Alarm", "high", spec=alarm),
        resource("AnalysisTemplate", "check", spec={"metrics": [check]}),
    ]
    tidelog.apply(json.dumps(resources))
    tidelog.apply(rollout("v1"))
    tidelog.run("rollout", "status", "rollout/shop")
    tidelog.apply(rollout("v2"))
    tidelog.run("set-alarm-state", "high", "ALARM")

    expected = {
        "api:9090/api/v1/query",
        "api.default:9090/hook",
        "api.default.svc.cluster.local:9090/check",
    }
    wait_for(lambda: expected <= set(tidelog.run("logs", "deploy/api").stdout.split()))
