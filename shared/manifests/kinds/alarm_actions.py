"""The actions of an Alarm or a CompositeAlarm: a scaling policy or a webhook."""

import json
import re
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from tidelog.shared.manifests.diagnostics import Place, quote, suggest
from tidelog.shared.manifests.kinds.auto_scaling_group import NAMED_BY_METADATA
from tidelog.shared.manifests.metadata import dns_name, tidelog_name
from tidelog.shared.manifests.struct_reader import dropped, ignored, read_struct, rules
from tidelog.shared.manifests.values import Reader, is_url, list_of, map_of, text
from tidelog.shared.model.alarms.alarm import Action, BaseAlarmSpec
from tidelog.shared.model.alarms.webhook import SECRET, Webhook, WebhookPayload, placeholders
from tidelog.shared.model.base import Value

_MAX_TEMPLATE_LENGTH = 65_536
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_FRAMING_HEADERS = {"content-length", "transfer-encoding", "connection"}
_SECRET_URL = re.compile(r"\$\(secret\.[^()]+\)(?:[/?&].*)?")
_HIDING_ADVICE = "Put it in a Secret, and write $(secret.KEY) here"


def _template(facts: tuple[str, ...], at: Place) -> str:
    if len(text(at)) > _MAX_TEMPLATE_LENGTH:
        raise ValueError(f"is over {_MAX_TEMPLATE_LENGTH:,} characters. Shorten it")
    for name in placeholders(at.text):
        if name not in facts and not re.fullmatch(rf"{re.escape(SECRET)}[-.\w]+", name, re.ASCII):
            hint = suggest(name, facts, f"Use {', '.join(facts)} or secret.KEY")
            raise ValueError(f"{quote(name)} is not a placeholder. {hint}")
    return at.text


def _url(facts: tuple[str, ...], at: Place) -> str:
    """Errors never quote the URL, because it may hold a password."""
    url = _template(facts, at).strip()
    if not url.isprintable() or " " in url:
        raise ValueError("has a space or a control character. Percent-encode it")
    if _SECRET_URL.fullmatch(url):
        return url
    if not is_url(url) or "$" in urlsplit(url).netloc:
        raise ValueError("is not a URL. Begin it with https://HOST, http://HOST or $(secret.KEY)")
    if "@" in urlsplit(url).netloc:
        raise ValueError(f"has a password, which the log would keep permanently. {_HIDING_ADVICE}")
    return url


def _header(facts: tuple[str, ...], name: str, at: Place) -> str:
    if not _HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING_HEADERS:
        raise ValueError("is not a header that can be set. Rename or remove it")
    if name.lower() == "authorization" and f"$({SECRET}" not in text(at):
        at.warn(f"is kept in the log permanently. {_HIDING_ADVICE}")
    return _template(facts, at).strip()


def _check_webhook(payload: type[Value], webhook: Webhook, at: Place) -> None:
    if webhook.secret_keys and not webhook.secret_name:
        at["secretName"].error("is required with $(secret.KEY). Add it")
    if webhook.body and "json" in webhook.content_type.lower():
        trial = webhook.post(
            payload(*"?" * len(payload.__struct_fields__)), dict.fromkeys(webhook.secret_keys, "?")
        )
        try:
            json.loads(trial.body)
        except (ValueError, RecursionError):
            at["body"].error(
                "is not JSON. Put each placeholder inside quotes, or give a Content-Type header"
            )


def _action(at: Place) -> Action:
    action = Action() if at.text else read_struct(Action, at)
    if bool(action.policy) == bool(action.webhook) or (action.webhook and action.target):
        raise ValueError("is not an action. Write {policy: NAME} or {webhook: {url: URL}}")
    return action


def webhook_rules(webhook: type[Webhook], payload: type[Value]) -> None:
    """The payload's fields are the placeholders."""
    facts = payload.__struct_fields__
    readers: dict[str, Reader[Any]] = {
        "url": partial(_url, facts),
        "body": partial(_template, facts),
        "headers": map_of(partial(_header, facts)),
        "secretName": dns_name,
    }
    rules(webhook, readers, finish=partial(_check_webhook, payload))


webhook_rules(Webhook, WebhookPayload)
rules(Action, {"policy": tidelog_name})
rules(
    BaseAlarmSpec,
    dict.fromkeys(("alarmActions", "okActions", "insufficientDataActions"), list_of(_action)),
    others=ignored("alarmName", NAMED_BY_METADATA)
    | ignored("tags", "use metadata.labels")
    | dropped(
        "alarmArn alarmConfigurationUpdatedTimestamp stateValue stateReason stateReasonData "
        "stateUpdatedTimestamp stateTransitionedTimestamp evaluationState"
    ),
)
