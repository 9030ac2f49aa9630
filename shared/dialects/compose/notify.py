"""`x-tidelog.notify`: a Notification for the project, whose URL goes into a Secret."""

from base64 import b64encode
from urllib.parse import urlsplit

from tidelog.shared.dialects.compose.translation import Translation
from tidelog.shared.manifests.diagnostics import Place
from tidelog.shared.manifests.values import read, text

_NAME = "tidelog-notify"


def add_notification(at: Place, into: Translation) -> None:
    if not at.given:
        return
    if not (url := read(at, text).strip()):
        at.warn("is empty, so nobody is told of problems. Set its variable")
        return
    if not _is_url(url):
        at.error("is not a URL. Begin it with https://HOST or http://HOST")  # It may be secret.
        return
    namespace = next(place for kind, place in into.manifests if kind == "Namespace")
    spec = {
        "webhook": {"secretName": _NAME, "url": "$(secret.url)"},
        "namespaces": [namespace["metadata"]["name"].text],
    }
    into.add("Secret", _NAME, at, data={"url": b64encode(url.encode()).decode()})
    into.add("Notification", _NAME, at, spec=spec)


def _is_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_host and parts.scheme in {"http", "https"} and url.isprintable() and " " not in url
