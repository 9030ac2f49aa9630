import pytest

from tests.support.manifests import alarm, document, error, resource, warning
from tidelog.shared.manifests.kinds.table import to_manifest

URL = "https://pager.test/"


def calling(**webhook):
    return alarm(okActions=[{"webhook": {"url": URL} | webhook}])


def test_a_composite_with_a_webhook_reads_back_the_same():
    webhook = {
        "url": "$(secret.url)?a=$(alarm)",
        "secretName": "pager",
        "headers": {"Authorization": "Bearer $(secret.token)"},
        "body": '{"text": "$(alarm) costs $5: $(reason)"}',
    }
    actions = [{"webhook": webhook}, {"policy": "out"}]
    spec = {"alarmRule": "ALARM(a)\n  OR OK(b)", "alarmActions": actions}
    read = document(resource("CompositeAlarm", spec=spec))
    assert read.spec.alarm_rule == "ALARM(a) OR OK(b)"
    assert document(to_manifest(read)) == read


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (calling(url="pager.test/hidden"), "is not a URL"),
        (calling(url="http://pager.test:hidden/"), "is not a URL"),
        (calling(url="https://$(reason).test/"), "is not a URL"),
        (calling(url="$(reason)"), "is not a URL"),
        (calling(url="https://me:hidden@pager.test/"), "Put it in a Secret"),
        (calling(url="$(secret.url)"), "secretName: is required"),
        (calling(body='{"a": "$(reson)"}'), "Did you mean reason?"),
        (calling(body='{"a": $(reason)}'), "inside quotes"),
        (calling(headers={"A b": "c"}), "not a header"),
        (calling(headers={"Content-Length": "1"}), "not a header"),
        (alarm(okActions=[{}]), "is not an action"),
        (alarm(okActions=[{"policy": "p", "webhook": {"url": URL}}]), "is not an action"),
        (resource("CompositeAlarm", spec={"alarmRule": "a OR b"}), "at character 1"),
    ],
)
def test_what_cannot_work_is_refused(source, words):
    assert words in error(source)
    assert "hidden" not in error(source)


def test_a_credential_in_plain_text_gets_a_warning():
    assert "kept in the log" in warning(calling(headers={"Authorization": "Bearer abc"}))
