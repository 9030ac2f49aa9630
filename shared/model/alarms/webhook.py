"""A webhook, and the HTTP request that it makes. Placeholders' values are always escaped."""

import html
import json
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from msgspec.structs import asdict

from tidelog.shared.model.base import Value


class WebhookPayload(Value):
    """The default body of a webhook. Each field is also available as a placeholder."""

    alarm: str
    namespace: str
    description: str
    state: str
    previous: str
    reason: str
    time: str
    key: str
    """The same for every attempt, so that the receiver can drop repeats."""


SECRET = "secret."  # noqa: S105 - how a placeholder for one begins
_PLACEHOLDER = re.compile(r"\$(\$?)\(([^()]*)\)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]+")


class Post(NamedTuple):
    url: str
    headers: dict[str, str]
    body: bytes


class Webhook(Value):
    url: str
    body: str | None = None
    """With none, the facts as JSON."""
    headers: dict[str, str] = {}
    secret_name: str | None = None
    """The Secret whose keys `$(secret.KEY)` names."""

    def __str__(self) -> str:
        """Only the host is shown, as a URL's path often contains a token."""
        if self.url.startswith("$("):
            return f"the webhook in Secret/{self.secret_name}"
        return f"the webhook at {urlsplit(self.url).netloc}"

    @property
    def content_type(self) -> str:
        given = (value for name, value in self.headers.items() if name.lower() == "content-type")
        return next(given, "application/json")

    @property
    def secret_keys(self) -> set[str]:
        templates = (self.url, self.body or "", *self.headers.values())
        names = (name for template in templates for name in placeholders(template))
        return {name.removeprefix(SECRET) for name in names if name.startswith(SECRET)}

    def default_body(self, payload: dict[str, str]) -> Mapping[str, object]:
        return payload

    def post(self, facts: Value, secrets: Mapping[str, str]) -> Post:
        """`facts` is a payload: its fields are all text, and one is `key`."""
        payload = asdict(facts)
        values = payload | {SECRET + key: value for key, value in secrets.items()}
        # A placeholder that begins the URL is the URL itself, and not a piece of text in one.
        start = _PLACEHOLDER.match(self.url)
        base, rest = (values[start[2]], self.url[start.end() :]) if start else ("", self.url)
        defaults = {"Content-Type": self.content_type, "Idempotency-Key": payload["key"]}
        given = {name.lower() for name in self.headers}
        headers = {name: value for name, value in defaults.items() if name.lower() not in given}
        for name, template in self.headers.items():
            headers[name] = _CONTROL.sub(" ", _fill(template, values, str))
        escape = _escape_for(self.content_type.lower())
        if self.body is None:
            body = json.dumps(self.default_body(payload))
        else:
            body = _fill(self.body, values, escape)
        return Post(base + _fill(rest, values, _percent_encoded), headers, body.encode())


def placeholders(template: str) -> list[str]:
    """`$$(name)` is not one: it stands for `$(name)` itself."""
    return [name for escaped, name in _PLACEHOLDER.findall(template) if not escaped]


def _fill(template: str, values: Mapping[str, str], escape: Callable[[str], str]) -> str:
    return _PLACEHOLDER.sub(lambda at: at[0][1:] if at[1] else escape(values[at[2]]), template)


def _percent_encoded(text: str) -> str:
    return quote(text, safe="")


def _escape_for(content_type: str) -> Callable[[str], str]:
    if "json" in content_type:
        return lambda text: json.dumps(text)[1:-1]
    if "urlencoded" in content_type:
        return _percent_encoded
    return html.escape if "xml" in content_type or "html" in content_type else str
