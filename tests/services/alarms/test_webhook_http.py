import json
import socket
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.support.receiver import receiving
from tidelog.services.alarms import webhook_http
from tidelog.services.alarms.webhook_sender import SendError
from tidelog.shared.model.alarms.webhook import Post, Webhook, WebhookPayload

AWKWARD = 'a "b"\\ /?&x=1#é\r\nX-More: $(secret.key) <i>'
FACTS = WebhookPayload("high", "default", "", "ALARM", "OK", AWKWARD, "now", "key-1")


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


async def test_text_stays_text_in_the_url_the_headers_and_the_body(receiver):
    webhook = Webhook(
        "$(secret.url)/$(reason)?why=$(reason)",
        '{"text": "$(reason) $$(reason)", "key": "$(secret.key)"}',
        {"X-Why": "$(reason)"},
    )
    assert await webhook_http.send(webhook.post(FACTS, {"url": receiver.url, "key": 'k"'})) == 200
    [request] = receiver.requests
    url = urlsplit(request.path)
    assert [unquote(part) for part in url.path.split("/")] == ["", AWKWARD]
    assert parse_qs(url.query) == {"why": [AWKWARD]}
    assert json.loads(request.body) == {"text": f"{AWKWARD} $(reason)", "key": 'k"'}
    assert request.headers["X-Why"].encode("latin-1").decode() == AWKWARD.replace("\r\n", " ")
    assert (request.headers["X-More"], request.headers["Idempotency-Key"]) == (None, "key-1")


@pytest.mark.parametrize(
    ("content_type", "ending"),
    [
        ("application/x-www-form-urlencoded", b"%3Ci%3E"),
        ("text/xml", b"&lt;i&gt;"),
        ("text/plain", b"<i>"),
    ],
)
def test_a_body_is_escaped_for_its_type(content_type, ending):
    post = Webhook("http://a.test", "$(reason)", {"content-type": content_type}).post(FACTS, {})
    assert post.body.endswith(ending)
    assert "Content-Type" not in post.headers


async def test_a_redirect_is_not_followed(receiver):
    assert await webhook_http.send(Post(f"{receiver.url}/307", {}, b"{}")) == 307
    assert len(receiver.requests) == 1


async def test_a_failure_is_named_without_quoting_the_request(receiver, monkeypatch):
    async def problem(url):
        with pytest.raises(SendError) as caught:
            await webhook_http.send(Post(url, {"X-Key": "hidden"}, b"hidden"))
        assert "hidden" not in str(caught.value)
        return str(caught.value)

    assert "not valid" in await problem("hidden")
    assert "does not begin with http" in await problem("ftp://127.0.0.1/hidden")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/hidden"
        with monkeypatch.context() as patch:
            patch.setattr(webhook_http, "TIMEOUT_SECONDS", 0.05)
            assert "did not answer within" in await problem(url)
    assert "did not take the connection" in await problem(url)
