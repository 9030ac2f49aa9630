import re

import pytest

from tests.support.analysis import metric, template
from tests.support.manifests import document, error, resource, warning
from tests.support.paths import ROOT

WEB = {"url": "http://127.0.0.1"}


def manifest(*metrics, **spec):
    return resource("AnalysisTemplate", spec={"metrics": metrics, **spec})


def web(**fields):
    return metric(provider={"web": WEB | fields})


def job(restart="Never", **spec):
    pod = {"containers": [{"name": "a", "command": ["true"]}], "restartPolicy": restart}
    return metric(provider={"job": {"spec": {"template": {"spec": pod}, **spec}}})


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (web() | {"successCondition": "result = 1"}, "successCondition: expected the end"),
        (web() | {"failureCondition": "reslt"}, "Did you mean result?"),
        (metric(count=2), "a count of 2 needs an interval"),
        (metric(interval="1d"), "interval: '1d' is not a duration"),
        (metric(interval="10ms"), "Write 1s or more"),
        (metric(failureLimit=-1), "Add a consecutiveSuccessLimit"),
        (metric(inconclusiveLimit=-1), "Write a whole number, 0 or more"),
        (metric(consecutiveSuccessLimit=2), "below the consecutiveSuccessLimit"),
        (metric(provider={"datadog": {}}), "datadog: is a provider that Tidelog does not have"),
        (metric(provider={"web": WEB, "tidelog": {}}), "needs exactly one of"),
        (metric(provider={"tidelog": {"errorTolerance": 5}}), "Write from 0.0001 to 1"),
        (web(url="example.com"), "Start it with http://"),
        (web(body="a"), "method: is GET, which has no body"),
        (web(jsonPath="$.a"), "jsonPath: is not a JSONPath"),
        (job("Always"), "restartPolicy: a job has to end"),
        (job(parallelism=2), "A job is one pod"),
    ],
)
def test_a_metric_that_cannot_work_is_refused(given, words):
    assert words in error(manifest(given))


def test_a_name_is_used_once():
    assert "metrics[1].name: 'check' is used twice" in error(manifest(metric(), metric()))


def test_what_holds_an_argument_is_checked_later():
    later = "{{args.x}}"
    fields = {"count": later, "interval": later, "successCondition": f"result {later} 1"}
    assert template(web(url=later, jsonPath=later) | fields).spec.metrics[0].count == later


def test_a_condition_on_a_job_gets_a_warning():
    assert "decides pass or fail itself" in warning(manifest(job() | {"successCondition": "true"}))


def test_the_manuals_template_is_valid():
    manual = (ROOT / "docs/analysis.md").read_text()
    [text] = re.findall(r"```yaml\n(apiVersion.*?)```", manual, re.DOTALL)
    assert document(text).kind == "AnalysisTemplate"


def test_the_zero_values_that_argo_writes_mean_the_defaults():
    unused = {"oauth2": {}, "sigv4": {}, "basicAuth": {}}
    written = manifest(web(authentication=unused, timeoutSeconds=0))
    assert document(written) == document(manifest(web()))
