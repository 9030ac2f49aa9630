"""`x-tidelog.notify`: a Notification for the project, whose URL goes into a Secret."""

from base64 import b64encode

from tidelog.shared.dialects.compose.translation import Translation
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import is_url, read, text

_NAME = "tidelog-notify"


def add_notification(at: Place, into: Translation) -> None:
    if not at.given:
        return
    if not (url := read(at, text).strip()):
        at.warn("is empty, so nobody is told of problems. Set its variable")
        return
    if not is_url(url) or not url.isprintable() or " " in url:
        at.error("is not a URL. Begin it with https://HOST or http://HOST")  # It may be secret.
        return
    spec = {
        "webhook": {"secretName": _NAME, "url": "$(secret.url)"},
        "namespaces": [into.namespace],
    }
    into.add("Secret", _NAME, at, data={"url": b64encode(url.encode()).decode()})
    into.add("Notification", _NAME, at, spec=spec)
